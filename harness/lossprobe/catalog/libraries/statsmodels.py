from typing import Any

import numpy as np
from statsmodels.discrete.discrete_model import Logit

_PARAMETERS = np.ones(1)  # `fit` keeps them in float64, whatever the data's type


def _model(x: Any, z: Any) -> Any:
    """A regression whose linear predictor is x: one column, with a coefficient of 1."""
    return Logit(z, x[:, None], hasconst=False, check_rank=False)


def bce_logits(x: Any, z: Any) -> Any:
    return -_model(x, z).loglikeobs(_PARAMETERS)


def bce_logits_grad(x: Any, z: Any) -> Any:
    return -_model(x, z).score_factor(_PARAMETERS)
