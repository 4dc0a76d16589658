"""Which function a candidate's outputs on a few moderate probes belong to."""

import functools
import itertools
import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from lossprobe.functions import FUNCTIONS, Function, Params
from lossprobe.scoring.floats import Floats
from lossprobe.scoring.tally import Group
from lossprobe.scoring.target import Target
from lossprobe.scoring.truth import exact_at, exact_of_group
from lossprobe.scoring.user_reference import Undecided
from lossprobe_references.formats import FLOAT64


@dataclass(frozen=True)
class Probes:
    """Exact in every format, and with no symmetry that a swap or a flip could hide behind."""

    x: tuple[float, ...] | tuple[tuple[float, ...], ...]
    z: tuple[float, ...] | tuple[tuple[float, ...], ...]

    def arrays(self) -> tuple[Floats, Floats]:
        return np.array(self.x), np.array(self.z)

    def softened(self) -> "Probes":
        _, z = self.arrays()
        soft = 0.125 + 0.625 * z if z.ndim == 1 else 0.25 + 0.25 * z
        return Probes(self.x, tuple(map(tuple, soft.tolist()) if z.ndim == 2 else soft.tolist()))


_HARD = (1.0, 0.0, 0.0, 1.0, 1.0, 0.0, 1.0, 0.0)
_ONE_HOT = ((0.0, 1.0, 0.0), (1.0, 0.0, 0.0), (0.0, 0.0, 1.0), (0.0, 1.0, 0.0))
_LOGITS = Probes((-2.25, -1.5, -0.375, -0.625, 0.75, 1.25, 1.875, 2.5), _HARD)
_FRACTIONS = Probes((0.125, 0.1875, 0.3125, 0.4375, 0.625, 0.71875, 0.78125, 0.90625), _HARD)
_LOGIT_ROWS = Probes(
    ((-1.5, 0.25, 2.0), (0.75, -2.25, 1.25), (1.5, 0.5, -0.625), (-0.375, 1.875, 1.0)), _ONE_HOT
)
_FRACTION_ROWS = Probes(
    ((0.125, 0.25, 0.625), (0.1875, 0.75, 0.0625), (0.5, 0.125, 0.375), (0.25, 0.6875, 0.0625)),
    _ONE_HOT,
)

# Settings that published focal losses write into their code.
_COMMON_PARAMS: dict[str, tuple[float | None, ...]] = {
    "gamma": (2.0, 0.5, 1.0, 1.5, 3.0, 4.0, 5.0),
    "alpha": (None, 0.25, 0.75),
}
_NAMED_RATIOS = {
    -1.0: "the negative of {}; if it is a log-likelihood, pass --log-likelihood",
    1 / math.log(2): "{} in base 2",
    1 / math.log(10): "{} in base 10",
}


def probe_sets(function: Function | None, rows: bool) -> tuple[Probes, ...]:
    """Fractions serve as logits too, so a candidate that rejects one set can still be placed."""
    sets = (_LOGIT_ROWS, _FRACTION_ROWS) if rows else (_LOGITS, _FRACTIONS)
    inside = tuple(each for each in sets if function is None or _within(function, each))
    if inside or function is None:
        return inside
    low, high = function.domain
    start = low if math.isfinite(low) else high - 4
    return (Probes(tuple(start + min(high - start, 4) * np.array(_FRACTIONS.x)), _HARD),)


def _within(function: Function, probes: Probes) -> bool:
    x = np.array(probes.x)
    return bool(function.domain[0] < x.min() and x.max() < function.domain[1])


Observed = dict[Probes, Floats]


@dataclass(frozen=True)
class Hypothesis:
    function: Function
    params: Params
    quantity: str = "value"

    def __str__(self) -> str:
        defaults = self.function.params({})
        changed = [
            f"{name}={value:g}" for name, value in self.params if (name, value) not in defaults
        ]
        name = self.function.name + (f" ({', '.join(changed)})" if changed else "")
        return name if self.quantity == "value" else f"the {self.quantity} of {name}"

    def ratios(self, observed: Observed, flipped: bool = False) -> tuple[Floats, Floats]:
        """Output over truth at each probe in the function's domain, and the probes' labels."""
        ratios, labels = [np.empty(0)], [np.empty(0)]
        for probes, got in observed.items():
            if _within(self.function, probes):
                truth = _truth(self, probes, flipped)
                ratios.append(
                    (got / truth).ravel() if got.shape == truth.shape else truth.ravel() * 0
                )
                labels.append(np.resize(probes.z, truth.size))
        return np.concatenate(ratios), np.concatenate(labels)

    def share(self, observed: Observed, tolerance: float, flipped: bool = False) -> float:
        ratios, _ = self.ratios(observed, flipped)
        return float(np.mean(np.abs(ratios - 1) <= tolerance)) if len(ratios) else 0.0

    def distance(self, observed: Observed) -> float:
        ratios, _ = self.ratios(observed)
        return float(np.nan_to_num(np.abs(ratios - 1), nan=1e9).mean()) if len(ratios) else math.inf

    def relation(self, observed: Observed, tolerance: float) -> str | None:
        """How the outputs follow from this hypothesis, if they do in a simple way."""
        ratios, labels = self.ratios(observed)

        def constant(values: Floats) -> bool:
            return len(values) > 1 and np.ptp(values) < tolerance * abs(values[0])

        if constant(ratios):
            for ratio, wording in {1.0: "{}", **_NAMED_RATIOS}.items():
                if abs(ratios[0] / ratio - 1) <= tolerance:
                    return wording.format(self)
            return f"{ratios[0]:.4g} times {self}"
        if self.function.rows or not self.function.labelled:
            return None
        if self.share(observed, tolerance, flipped=True) == 1:
            return f"{self} with the labels flipped"
        at_zero, at_one = ratios[labels == 0], ratios[labels == 1]
        if constant(at_zero) and constant(at_one):
            return f"{self} times {at_zero[0]:.4g} at label 0 and {at_one[0]:.4g} at label 1"
        return None


@functools.cache
def _truth(hypothesis: Hypothesis, probes: Probes, flipped: bool) -> Floats:
    target = Target(hypothesis.function, hypothesis.params, hypothesis.quantity, FLOAT64)
    x, z = probes.arrays()
    if not hypothesis.function.rows:
        pairs = zip(x.tolist(), (1 - z if flipped else z).tolist(), strict=True)
        try:
            return np.array([float(exact_at(target, *pair).value) for pair in pairs])
        except Undecided:
            return np.full(len(x), np.nan)
    elements = (None,) if hypothesis.quantity == "value" else range(x.shape[1])
    groups = (
        Group(tuple(xs), tuple(zs), element)
        for xs, zs in zip(x.tolist(), z.tolist(), strict=True)
        for element in elements
    )
    truths = [float(exact_of_group(target, group, "none").value) for group in groups]
    return np.array(truths).reshape(x.shape[:1] if hypothesis.quantity == "value" else x.shape)


def settings_of(
    function: Function,
    given: dict[str, float | None],
    declared: dict[str, float | None],
    guess: bool,
) -> Iterator[Params]:
    """The parameters to try: the user's, then the candidate's own, then common ones."""
    choices = []
    for each in function.parameters:
        options = [declared.get(each.name, each.default)]
        if guess:
            options += _COMMON_PARAMS.get(each.name, ()) if each.name not in declared else ()
        if each.name == "alpha":
            options.append(None)  # many losses default to alpha=1, meaning no weighting
        choices.append([given[each.name]] if each.name in given else list(dict.fromkeys(options)))
    for values in itertools.product(*choices):
        yield tuple(zip((each.name for each in function.parameters), values, strict=True))


def functions_like(rows: bool, labelled: bool) -> list[Function]:
    return [each for each in FUNCTIONS.values() if (each.rows, each.labelled) == (rows, labelled)]
