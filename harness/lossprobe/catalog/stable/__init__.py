"""What to write instead.

`forms.py` holds one stable form for each function. Each other module gives the names that the forms
use in one library. A printed fix is the two put together; on NumPy they are the `stable` built-ins.
"""

from collections.abc import Mapping

_MILD_GAMMAS = (0, 0.5, 1, 1.5, 2)  # exact in every format, and small enough for the budget


def form_for(module: str, params: Mapping[str, float | None]) -> str:
    """The name of the shortest form that is accurate with these parameters."""
    if params.get("pos_weight", 1) != 1:
        return "weighted_bce_logits"
    return module if params.get("gamma", 0) in _MILD_GAMMAS else "compensated_focal"
