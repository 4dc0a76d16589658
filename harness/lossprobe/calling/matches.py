"""Which function a candidate's outputs on a few moderate probes belong to."""

import functools
import itertools
import math
from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from lossprobe.catalog.functions import FUNCTIONS, Function, Params
from lossprobe.errors import Undecided
from lossprobe.scoring.example import Example
from lossprobe.scoring.expected import Expected
from lossprobe.scoring.floats import Floats
from lossprobe.scoring.truth import exact_of
from lossprobe_references.formats import FLOAT64


@dataclass(frozen=True)
class Probes:
    """Exact in every format, and with no symmetry that a swap or a flip could hide behind."""

    x: tuple[float, ...] | tuple[tuple[float, ...], ...]
    z: tuple[float, ...] | tuple[tuple[float, ...], ...]

    def arrays(self) -> tuple[Floats, Floats]:
        return np.array(self.x), np.array(self.z)

    def softened(self) -> Probes:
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

# Another length, balance of labels and number of classes: a weight may depend on any of them.
_OTHER_LOGITS = Probes((0.5, -1.25, 1.75, -0.125, -2.0), (0.0, 0.0, 1.0, 0.0, 0.0))
_OTHER_FRACTIONS = Probes((0.375, 0.21875, 0.65625, 0.84375, 0.15625), _OTHER_LOGITS.z)
_OTHER_ROWS = {
    classes: tuple(
        Probes(
            tuple(map(tuple, x.tolist())), tuple(map(tuple, np.eye(classes)[[1, -1, 1]].tolist()))
        )
        for x in (np.log2(fractions) + 2, fractions)
    )
    for classes, fractions in {
        5: 2.0 ** -np.array([[1, 2, 3, 4, 4], [3, 4, 1, 4, 2], [4, 1, 4, 2, 3]]),
        2: np.array([[0.5, 0.5]] * 3),
    }.items()
}
# Far enough out for a small extra term, such as label smoothing, to have grown.
_FAR = {
    (False, False): Probes((48.0, -48.0, 48.0, -48.0), (1.0, 0.0, 0.0, 1.0)),
    (False, True): Probes((2.0**-14, 1 - 2.0**-8), (0.0, 1.0)),
    (True, False): Probes(((48.0, 0.0, -48.0),) * 2, _ONE_HOT[:2]),
    (True, True): Probes(((1 - 2.0**-8, 2.0**-8, 2.0**-24),) * 2, _ONE_HOT[:2]),
}

# Settings that published focal losses write into their code.
_COMMON_PARAMS: dict[str, tuple[float | None, ...]] = {
    "gamma": (2.0, 0.5, 1.0, 1.5, 3.0, 4.0, 5.0),
    "alpha": (None, 0.25, 0.75),
}


def other_probes(function: Function, classes: int = 5) -> Probes:
    sets = _OTHER_ROWS[classes] if function.rows else (_OTHER_LOGITS, _OTHER_FRACTIONS)
    return sets[function.of_probabilities]


def far_probes(function: Function) -> Probes:
    return _FAR[function.rows, function.of_probabilities]


def probe_sets(function: Function | None, rows: bool) -> tuple[Probes, ...]:
    """Fractions serve as logits too, so a candidate that rejects one set can still be placed."""
    sets = (_LOGIT_ROWS, _FRACTION_ROWS) if rows else (_LOGITS, _FRACTIONS)
    inside = tuple(probes for probes in sets if function is None or _within(function, probes))
    if inside or function is None:
        return inside
    low, high = function.domain
    start = low if math.isfinite(low) else high - 4
    return (Probes(tuple(start + min(high - start, 4) * np.array(_FRACTIONS.x)), _HARD),)


def _within(function: Function, probes: Probes) -> bool:
    x = np.array(probes.x)
    return bool(function.domain[0] < x.min() and x.max() < function.domain[1])


Observed = dict[Probes, Floats]


CHANGES = {
    "flipped": "{} with the labels flipped",
    "sigmoid": "{} of a sigmoid of its input",
    "softmax": "{} of a softmax of its input",
}
"""What a candidate may have done to its arguments first."""


@dataclass(frozen=True)
class Match:
    """A function that a candidate may compute, with its parameters and a constant factor."""

    function: Function
    params: Params
    quantity: str = "value"
    scale: float = 1.0

    def __str__(self) -> str:
        defaults = self.function.params({})
        changed = [
            f"{name}={value:g}" for name, value in self.params if (name, value) not in defaults
        ]
        name = self.function.name + (f" ({', '.join(changed)})" if changed else "")
        name = name if self.quantity == "value" else f"the {self.quantity} of {name}"
        factors = {1.0: "", -1.0: "the negative of "}
        return factors.get(self.scale, f"{self.scale:.4g} times ") + name

    def truth(self, probes: Probes, change: str = "") -> Floats:
        return self.scale * _truth(replace(self, scale=1.0), probes, change)

    def ratios(self, observed: Observed, change: str = "") -> tuple[Floats, Floats]:
        """Output over truth at each probe in the function's domain, and the probes' labels."""
        ratios, labels = [np.empty(0)], [np.empty(0)]
        for probes, got in observed.items():
            if _within(self.function, probes):
                truth = self.truth(probes, change)
                if got.shape == truth.shape:
                    ratios.append(np.where(got == truth, 1, got / truth).ravel())
                else:
                    ratios.append(np.zeros(truth.size))
                labels.append(np.resize(probes.z, truth.size))
        return np.concatenate(ratios), np.concatenate(labels)

    def outputs(self, observed: Observed) -> Floats:
        """In the order of `ratios`."""
        inside = (probes for probes in observed if _within(self.function, probes))
        sized = (np.resize(observed[probes], self.truth(probes).size) for probes in inside)
        return np.concatenate([np.empty(0), *sized])

    def share(self, observed: Observed, tolerance: float, change: str = "") -> float:
        ratios, _ = self.ratios(observed, change)
        return float(np.mean(np.abs(ratios - 1) <= tolerance)) if len(ratios) else 0.0

    def contradicted(self, observed: Observed, tolerance: float) -> bool:
        """By a number. A NaN or an infinity is a fault in any function, and says nothing."""
        ratios, _ = self.ratios(observed)
        return bool((np.abs(ratios[np.isfinite(ratios)] - 1) > tolerance).any())

    def distance(self, observed: Observed) -> float:
        ratios, _ = self.ratios(observed)
        return float(np.nan_to_num(np.abs(ratios - 1), nan=1e9).mean()) if len(ratios) else math.inf

    def scaled_to(self, observed: Observed, spread: float, change: str = "") -> Match | None:
        """With the constant factor that makes it fit, if there is one."""
        ratios, _ = self.ratios(observed, change)
        if not _is_constant(ratios, spread):
            return None
        noise = max(float(np.ptp(ratios) / abs(ratios[0])), 2.0**-51)
        return replace(self, scale=_simplest(self.scale * float(np.median(ratios)), noise))

    def weights(self, observed: Observed, spread: float) -> tuple[float, float] | None:
        """The factors at labels 0 and 1, if the outputs have one for each."""
        ratios, labels = self.ratios(observed)
        classes = ratios[labels == 0], ratios[labels == 1]
        if self.function.rows or not all(_is_constant(group, spread) for group in classes):
            return None
        return float(classes[0][0]), float(classes[1][0])


def _is_constant(values: Floats, spread: float) -> bool:
    return len(values) > 1 and bool(np.ptp(values) < spread * abs(values[0]))


def _simplest(factor: float, noise: float) -> float:
    """The number that the author most likely wrote, within the probes' own noise."""
    fractions = (round(factor * below) / below for below in range(1, 65))
    plain = (1.0, 1 / math.log(2), 1 / math.log(10), *fractions)
    decimals = (float(f"{factor:.{digits}g}") for digits in range(1, 18))
    options = (math.copysign(number, factor) for number in (*plain, *decimals))
    return next(option for option in options if abs(option / factor - 1) <= noise)


@functools.cache
def _truth(match: Match, probes: Probes, change: str) -> Floats:
    expected = Expected(match.function, match.params, match.quantity, FLOAT64)
    x, z = probes.arrays()
    if change == "flipped":
        z = 1 - z
    elif change:
        x = np.exp(x) / (1 + np.exp(x) if change == "sigmoid" else np.exp(x).sum(-1, keepdims=True))
    block = (x, z)[: len(match.function.signature)]
    by_entry = match.function.rows and match.quantity != "value"
    try:
        truths = [
            float(exact_of(expected, Example.at(block, index), element).value)
            for index in range(len(x))
            for element in (range(x.shape[1]) if by_entry else [None])
        ]
    except Undecided:
        return np.full(len(x), np.nan)
    return np.reshape(truths, x.shape if by_entry else len(x))


def settings_of(
    function: Function,
    given: dict[str, float | None],
    declared: dict[str, float | None],
    guess: bool,
) -> Iterator[Params]:
    """The parameters to try: the user's, then the candidate's own, then common ones."""
    choices = []
    for parameter in function.parameters:
        options = [declared.get(parameter.name, parameter.default)]
        if guess:
            options += _COMMON_PARAMS.get(parameter.name, (parameter.default,))
        if parameter.name == "alpha":
            options.append(None)  # many losses default to alpha=1, meaning no weighting
        choices.append(
            [given[parameter.name]] if parameter.name in given else list(dict.fromkeys(options))
        )
    for values in itertools.product(*choices):
        yield tuple(zip((parameter.name for parameter in function.parameters), values, strict=True))


def functions_like(rows: bool, labelled: bool) -> list[Function]:
    return [
        function
        for function in FUNCTIONS.values()
        if (function.rows, function.labelled) == (rows, labelled)
    ]
