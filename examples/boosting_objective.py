"""lossprobe check examples/boosting_objective.py:logistic --dtype float64"""

import numpy as np


def logistic(y_true, y_pred):
    """The gradient and second derivative, as LightGBM and XGBoost ask for them."""
    p = 1 / (1 + np.exp(-y_pred))
    return p - y_true, p * (1 - p)
