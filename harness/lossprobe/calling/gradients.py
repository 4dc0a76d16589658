"""Gradients that differ from the function's own on purpose, and so must not be called wrong."""

from dataclasses import replace

import numpy as np

from lossprobe.calling.caller import Caller
from lossprobe.calling.identify import tolerance
from lossprobe.calling.matches import Match, Probes
from lossprobe.catalog.functions import DEFAULT_FUNCTION
from lossprobe.scoring.expected import Expected
from lossprobe.scoring.floats import Floats


def other_gradient(caller: Caller, expected: Expected, probes: Probes, got: Floats) -> str | None:
    """Which of the usual other gradients the outputs are, if any."""
    own = Match(expected.function, expected.params, "grad", expected.scale)
    within, truth, (x, z) = tolerance(caller), own.truth(probes), probes.arrays()
    if not own.contradicted({probes: got}, within):
        return None

    def is_multiple_of(other: Floats) -> bool:
        factor = float(np.vdot(got, other) / np.vdot(other, other))
        return factor > 0 and np.allclose(got, factor * other, within, within * np.abs(got).mean())

    others = {}
    if caller.uses_sibling:
        others["its gradient method is scaled, as for a mean"] = truth
        others["its gradient method is by the logits"] = x - z
    if expected.function.name == "focal":
        plain = Match(DEFAULT_FUNCTION, DEFAULT_FUNCTION.params({}))
        weight = replace(own, quantity="value").truth(probes) / plain.truth(probes)
        others["no gradient flows through its focal weight"] = weight * replace(
            plain, quantity="grad"
        ).truth(probes)
    if expected.function.name == "cross-entropy":
        others["it divides the probabilities by their sum"] = 1 - z / x
    return next((why for why, other in others.items() if is_multiple_of(other)), None)
