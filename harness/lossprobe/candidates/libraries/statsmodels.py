from typing import Any

import numpy as np
from statsmodels.discrete.discrete_model import Logit


def _model(x: Any, z: Any) -> Any:
    """A regression whose linear predictor is x: one column, with a coefficient of 1."""
    return Logit(z, x[:, None], hasconst=False, check_rank=False)


def bce_logits(x: Any, z: Any) -> Any:
    return -_model(x, z).loglikeobs(np.ones(1, x.dtype))


def bce_logits_grad(x: Any, z: Any) -> Any:
    return -_model(x, z).score_factor(np.ones(1, x.dtype))
