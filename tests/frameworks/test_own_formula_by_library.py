"""A loss with no reference, in each library."""

import numpy as np
import pytest

import lossprobe
from helpers import finding

EXAMPLE = np.float32([1.5, -0.75, 0.25]), np.float32([0.5, 0.5, -1.5])
IMPORTS = {
    "jax": "from jax.numpy import mean, sqrt",
    "tensorflow": "from tensorflow import reduce_mean as mean, sqrt",
    "keras": "from keras.ops import mean, sqrt",
}
RMSE = """
def rmse(pred, target):
    squares = (pred - target) ** 2
    return sqrt(mean(squares))
"""
HEAD = """
import torch
class Head(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.linear = torch.nn.Linear(3, 3)
    def forward(self, pred, target):
        error = self.linear(pred) - target
        return error.abs().mean(), error.cosh().log().mean()
"""


@pytest.mark.parametrize("library", IMPORTS)
def test_the_root_of_a_mean_square_has_no_gradient_at_zero(library, tmp_path):
    (tmp_path / "l.py").write_text(IMPORTS[library] + RMSE)
    value, grad = lossprobe.check(f"{tmp_path}/l.py:rmse", example=EXAMPLE, points=1000).results
    assert (value.verdict, grad.verdict) == ("accurate", "broken")
    assert "sqrt(" in finding(grad, "nan").diagnosis.causes[0].code


def test_a_module_with_weights_and_two_results(tmp_path):
    (tmp_path / "l.py").write_text(HEAD)
    value, grad = lossprobe.check(f"{tmp_path}/l.py:Head", example=EXAMPLE, points=2000).results
    assert (value.signature[0], finding(value, "overflow").witness.element) == ("pred=real[3]", 1)
    assert grad.verdict in ("accurate", "lossy")
