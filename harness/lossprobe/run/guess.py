"""Works out an ordinary call of a loss that comes with no example, from its text and trial calls.

First it finds shapes and kinds of label that the loss takes, the likeliest first. Then it settles
what the other arrays hold. A role that only the trial calls suggest is a guess.
"""

import contextlib
import itertools
import re
import time
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from inspect import Parameter
from typing import NamedTuple

import numpy as np

from lossprobe.calling.caller import Raised
from lossprobe.calling.convention import Convention
from lossprobe.calling.evidence import Evidence, Text
from lossprobe.calling.graphs import capture_call
from lossprobe.calling.required import CLASS_COUNT, WIDTH
from lossprobe.catalog.signature import CLASSES, ROLES, Argument, Interval, Signature, is_given
from lossprobe.errors import Uncaptured
from lossprobe.graph.graph import Graph
from lossprobe.run.trial_calls import TrialCalls
from lossprobe.scoring.example import Block, Example

MOST_ARRAYS = 12
_MOST_TRIALS, _MOST_SECONDS = 500, 10  # for each library; JAX compiles anew for each shape
_MOST_MISCALLS = 30  # in a row; it then takes something that is no array
_SIZES = {"N": 4, CLASSES: CLASS_COUNT, "T": 5, "H": 6, "W": 7, "D": WIDTH, "1": 1, "4": 4}
"""All different, so that a wrong shape seldom broadcasts."""
_LAYOUTS = {
    "plain": ("N", "NC", "NCHW", "NTC", "ND", "NHW", "N1HW", "NT", "NN", "N4"),
    "rows": ("NC", "NTC", "NCHW", "ND", "N", "NHW", "N1HW", "NN", "N4"),
    "images": ("NCHW", "N1HW", "NHW", "NC", "N", "NTC"),
    "tokens": ("NTC", "NT", "NC", "NCHW", "ND", "N"),
    "boxes": ("N4",),
}
_BY_FAMILY = {"overlap": "images", "divergence": "rows", "vectors": "rows", "classes": "rows"}
_USES_ROWS = re.compile(
    r"\b(dim|axis)=|softmax|\w\(-?1\)|shape\[-?1|\[:, |\.\.\., |matmul| @ |mm\("
)
_PREDICTED = {
    **dict.fromkeys(("overlap", "binary"), "probs"),
    **dict.fromkeys(("divergence", "classes"), "simplex"),
    **dict.fromkeys(("regression", "margin"), "real"),
    **{"vectors": "embedding", "counts": "positive", "boxes": "boxes"},
}
"""What each family predicts, unless its code takes an exponential of it."""
_EXPONENTIALS = ("exp", "expm1", "sigmoid", "log_sigmoid", "logaddexp")
_LOGARITHMS = ("log", "log1p", "xlogy", "divide", "sqrt")


class Choice(NamedTuple):
    """One way to pass one array."""

    cost: int
    role: str
    """Empty for floats whose role is still open."""
    axes: str
    type: str = ""


class Guess(NamedTuple):
    convention: Convention
    """Its axes are sizes."""
    block: Block
    classes: tuple[int, int] | None
    """The array and axis of the classes."""
    guessed: tuple[str, ...]
    """The arguments whose roles nothing supports."""


class Guesser:
    def __init__(
        self, trials: TrialCalls, text: Text, parameters: Mapping[str, Parameter], stated: Signature
    ) -> None:
        self._trials, self._text, self._names = trials, text, [*parameters]
        self._stated = {one.name: one for one in stated}
        predicted = [name for name in parameters if not is_given(name)] or self._names
        self._first = predicted[0]
        others = [name for name in parameters if name != self._first]
        likely = [name for name in others if re.search("label|target|true|^(y|t|gt)$", name)]
        self._target = next(iter(likely or others * (len(others) == 1)), None)
        self._evidence = {
            name: Evidence((self._stated[name].role,), self._stated[name].bounds)
            if name in self._stated
            else text.of(one, name == self._target, parameters.keys() - {name})
            for name, one in parameters.items()
        }

    def guess(self) -> Guess | None:
        """None if no call works; the trials then hold the failures."""
        for library in self._trials.libraries():
            if found := self._of_any_real(library):
                return found
            deadline = time.process_time() + _MOST_SECONDS
            for turn, (choices, sizes) in enumerate(itertools.islice(self._calls(), _MOST_TRIALS)):
                convention = Convention(
                    library,
                    signature=self._signature(choices, sizes),
                    types=tuple(choice.type for choice in choices),
                )
                block = self._trials.mild(convention.signature, {}, sizes[CLASSES])
                if self._works(convention, block, choices):
                    return self._with_roles(
                        self._trials.plainest(convention, block), choices, sizes
                    )
                latest = self._trials.failures[-_MOST_MISCALLS:] if turn >= _MOST_MISCALLS else [""]
                hopeless = all(
                    it.startswith(("AttributeError", "NameError")) for it in latest or [""]
                )
                if hopeless or library in self._trials.foreign or time.process_time() > deadline:
                    break
        return None

    def _of_any_real(self, library: str) -> Guess | None:
        """An elementwise function of one array is judged wherever its formula has a value."""
        if self._names[1:] or self._evidence[self._first].roles:
            return None
        signature = (Argument(self._first, "real", ("8",), self._evidence[self._first].bounds),)
        convention, block = (
            Convention(library, signature=signature, types=("",)),
            self._trials.mild(signature, {}),
        )
        got = self._trials.output(convention, block)
        if got is None or got.shape != block[0].shape or not np.isfinite(got).any():
            return None
        return Guess(self._trials.plainest(convention, block), block, None, ())

    def _layouts(self) -> list[str]:
        evidence, family = self._evidence[self._first], self._text.family
        kind = _BY_FAMILY.get(family, "rows" if _USES_ROWS.search(self._text.source) else "plain")
        if {"simplex", "embedding"} & {*evidence.roles[:1]}:
            kind = "rows"
        if re.search(r":-1\b.*\b1:|\b1:.*:-1\b", self._text.source, re.DOTALL):  # shifted by one
            kind = "tokens"
        layouts = [*_LAYOUTS["boxes"] * ("boxes" in (family, *evidence.roles)), *_LAYOUTS[kind]]
        stated = self._stated.get(self._first)
        axes = stated.axes if stated and stated.axes != ("?",) else evidence.axes
        return sorted(
            dict.fromkeys(layouts), key=lambda one: bool(axes) and len(one) != len(axes or "")
        )

    def _fixed_sizes(self) -> list[dict[str, int]]:
        """The usual ones, then with each count that its settings, weights or code hold."""
        usual = [
            _SIZES | {CLASSES: size} for size in self._text.counts()[:6] if size != CLASS_COUNT
        ]
        # A window, as in SSIM, needs room, and a batch may be split into views.
        return [_SIZES, *usual, _SIZES | {"H": 14, "W": 15}, _SIZES | {"N": 12}]

    def _calls(self) -> Iterator[tuple[tuple[Choice, ...], dict[str, int]]]:
        layouts, sizings = self._layouts(), self._fixed_sizes()
        options = {
            layout: [self._choices(name, layout) for name in self._names] for layout in layouts
        }
        for cost in range(len(layouts) + 8):
            for (at, layout), (turn, sizes) in itertools.product(
                enumerate(layouts), enumerate(sizings)
            ):
                changes = {axis for axis in layout if sizes[axis] != _SIZES[axis]}
                if not turn or changes:
                    left = cost - min(at, 4) - min(turn, 2)
                    yield from ((choices, sizes) for choices in _costing(options[layout], left))

    def _choices(self, name: str, full: str) -> list[Choice]:
        roles = self._evidence[name].roles
        rest = full.replace(CLASSES, "").replace("1", "") if len(full) > 1 else full
        rest = full[:-1] if rest == full and len(full) == 2 else rest
        said = [role for role in roles if not ROLES[role].continuous]
        floats = bool(roles) and ROLES[roles[0]].continuous
        if name == self._first:
            return [Choice(0, "", full)]
        shapes = [
            (0, full),
            (1, rest),
            (1, "N"),
            (2, ""),
            (2, CLASSES),
            (2, rest + "1"),
            (3, "N1HW"),
        ]
        found = [Choice(cost + 2 * (bool(said) and not floats), "", axes) for cost, axes in shapes]
        if name in self._stated and not floats:
            found = []
        for turn, role in enumerate(said):
            types = ("int64",) if role == "index" else ("", "int64", "bool")
            turn += 3 * (role == "index" and rest == full)  # there are no classes to point at
            found += [
                Choice(
                    turn + floats + (axes != rest if role == "index" else cost) + bool(kind),
                    role,
                    axes,
                    type,
                )
                for cost, axes in shapes[:3] + shapes[5:]
                for kind, type in enumerate(types)
            ]
        if name not in self._stated and (name == self._target or is_given(name) or not roles):
            late = 2 * bool(roles) + (name != self._target)
            # Labels that point at classes are confirmed, so they can come first.
            found = [Choice(late, "index", rest, "int64"), *found] if rest != full else found
            found += [Choice(late + 1, "binary", axes, "int64") for axes in (full, rest)]
            found += [
                Choice(late + 2, "binary", full, "bool"),
                Choice(late + 2, "index", rest + "1", "int64"),
            ]
        cheapest = {choice[1:]: choice for choice in sorted(found, key=lambda it: -it.cost)}
        return sorted(cheapest.values(), key=lambda it: (it.cost, it.role != "index"))

    def _signature(self, choices: Sequence[Choice], sizes: Mapping[str, int]) -> Signature:
        """Where the role is still open, one whose values nearly every loss takes."""

        def role(name: str, choice: Choice) -> str:
            said = [role for role in self._evidence[name].roles if ROLES[role].continuous]
            usual = "boxes" if self._text.family == "boxes" else "probs"
            found = choice.role or next(iter(said), usual)
            unfit = (found == "boxes" and choice.axes[-1:] != "4") or (
                found == "simplex" and not choice.axes
            )
            return "probs" if unfit else found

        def bounds(name: str, choice: Choice) -> Interval | None:
            if not choice.role or name in self._stated:
                return self._evidence[name].bounds
            counted = CLASSES in choices[self._names.index(self._first)].axes
            return (0.0, sizes[CLASSES] - 1.0) if choice.role == "index" and not counted else None

        return tuple(
            Argument(
                name, role(name, it), (*(str(sizes[axis]) for axis in it.axes),), bounds(name, it)
            )
            for name, it in zip(self._names, choices, strict=True)
        )

    def _works(self, convention: Convention, block: Block, choices: Sequence[Choice]) -> bool:
        got = self._trials.output(convention, block)
        if got is None or not np.isfinite(got).all():
            return False
        if got.size > 8 * sum(array.size for array in block):  # shapes have broadcast
            return False
        return all(
            self._are_classes(convention, block, at, choices)
            for at, choice in enumerate(choices)
            if choice.role == "index" and self._evidence[self._names[at]].roles[:1] != ("index",)
        )

    def _are_classes(
        self, convention: Convention, block: Block, at: int, choices: Sequence[Choice]
    ) -> bool:
        """Whether the labels name classes or groups, and are no numbers to compute with."""
        axes = choices[self._names.index(self._first)].axes
        count = block[self._names.index(self._first)].shape[axes.find(CLASSES) + 1 or -1]
        count = count if CLASSES in axes else CLASS_COUNT

        def output(labels: object, turn: int = 0) -> object:
            turned = [
                np.roll(array, turn, choice.axes.index(CLASSES) + 1)
                if CLASSES in choice.axes
                else array
                for array, choice in zip(block, choices, strict=True)
            ]
            return self._trials.output(convention, [*turned[:at], labels, *turned[at + 1 :]])  # type: ignore[list-item]

        labels = block[at]
        if output(labels + 1000) is None:
            return True
        same = output(labels)
        others = (output((labels + 1) % count, turn) for turn in (1, 0))
        return any(other is not None and np.allclose(other, same, 1e-4) for other in others)  # type: ignore[arg-type]

    def _with_roles(
        self, convention: Convention, choices: Sequence[Choice], sizes: Mapping[str, int]
    ) -> Guess:
        signature, guessed = [*convention.signature], set[str]()
        first = self._names.index(self._first)

        def block_of(signature: Sequence[Argument]) -> Block:
            return self._trials.mild((*signature,), {}, sizes[CLASSES])

        block = block_of(signature)
        exponentiated = self._exponentiated(convention, block)
        for at in sorted(range(len(signature)), key=lambda at: at != first):
            name = self._names[at]
            if choices[at].role or name in self._stated:
                continue
            for role, supported in self._roles(
                name, at in exponentiated, signature[first].role, guessed, convention, block
            ):
                trial = [*signature[:at], signature[at]._replace(role=role), *signature[at + 1 :]]
                if self._suits(
                    replace(convention, signature=(*trial,)), block_of(trial), at, supported
                ):
                    signature, block = trial, block_of(trial)
                    guessed |= set() if supported else {name}
                    break
            else:
                guessed.add(name)
        has_classes = any(one.role in ("index", "simplex") for one in signature)
        place = choices[first].axes.find(CLASSES)
        return Guess(
            replace(convention, signature=(*signature,)),
            block,
            (first, place) if has_classes and place >= 0 else None,
            (*(name for name in self._names if name in guessed),),
        )

    def _roles(
        self,
        name: str,
        exponentiated: bool,
        predicted: str,
        guessed: set[str],
        convention: Convention,
        block: Block,
    ) -> Iterator[tuple[str, bool]]:
        """For an array of floats, each with whether anything supports it."""
        family, said = self._text.family, [*self._evidence[name].roles]
        rows = family in ("classes", "divergence") or self._ignores_shifts(convention, block)
        if "logits" in said and len(said) > 1 and name == self._first:  # "logits or probabilities"
            said.sort(key=lambda role: (role == "logits") != exponentiated)
        for role in said:
            fits = ROLES[role].continuous or (role != "index" and name != self._first)
            if fits and not (exponentiated and role in ("probs", "simplex")):
                yield "simplex" if role == "probs" and rows else role, True
        if self._evidence[name].bounds:
            yield "real", True
        if exponentiated and family not in ("regression", "vectors"):
            yield "real" if family == "counts" else "logits", True
        if name == self._target:
            first = self._names.index(self._first)
            argument = convention.signature[self._names.index(name)]
            if family == "counts":
                yield "count", True
            elif family == "margin" and len(self._names) == 2:
                yield "sign", True
            elif family != "regression" and predicted in (
                "logits",
                "probs",
                "simplex",
                "log-probs",
            ):
                yield "simplex" if rows or predicted == "simplex" else "binary", True
            elif family == "vectors" and argument.axes != convention.signature[first].axes:
                yield "binary", True
            yield predicted, self._first not in guessed
        elif family in _PREDICTED and (name == self._first or _PREDICTED[family] != "probs"):
            yield _PREDICTED[family], True
        for role in ("real", "positive", "probs", "log-probs"):
            yield role, False

    def _suits(self, convention: Convention, block: Block, at: int, supported: bool) -> bool:
        """A guess must also not lie where the loss clamps it."""
        argument = convention.signature[at]
        if (argument.role == "boxes" and argument.axes[-1:] != ("4",)) or (
            argument.role == "simplex" and not argument.axes
        ):
            return False

        def output(values: object) -> object:
            got = self._trials.output(convention, [*block[:at], values, *block[at + 1 :]])  # type: ignore[list-item]
            return got if got is not None and np.isfinite(got).all() else None

        if output(block[at]) is None:
            return False
        if supported or argument.role not in ("real", "positive"):
            return True
        far = (np.abs(block[at]) + 1) * (-1 if argument.role == "real" else 1)
        near, further = output(far), output(far * np.linspace(1.5, 2, far.size).reshape(far.shape))
        return near is not None and further is not None and not np.array_equal(near, further)  # type: ignore[arg-type]

    def _ignores_shifts(self, convention: Convention, block: Block) -> bool:
        """As a softmax of the prediction does."""
        at = self._names.index(self._first)
        same, shifted, scaled = (
            self._trials.output(convention, [*block[:at], values, *block[at + 1 :]])
            for values in (block[at], block[at] + 0.5, block[at] * 0.5)
        )
        if same is None or shifted is None or scaled is None:
            return False
        return np.allclose(same, shifted, 1e-4) and not np.allclose(same, scaled, 1e-4)

    def _exponentiated(self, convention: Convention, block: Block) -> set[int]:
        """The arrays that reach an exponential before any logarithm, root or quotient."""
        with contextlib.suppress(Raised, Uncaptured):
            caller = self._trials.caller(convention)
            continuous = [one.continuous for one in convention.signature]
            return _inputs_of_exponentials(
                capture_call(caller, caller.arrays_of(Example.at(block, 0)), continuous)
            )
        return set()


def _costing(options: Sequence[Sequence[Choice]], cost: int) -> Iterator[tuple[Choice, ...]]:
    """Each way to take one of each list, for exactly that cost."""
    if not options:
        yield from [()] * (cost == 0)
        return
    for choice in options[0]:
        if choice.cost <= cost:
            yield from ((choice, *rest) for rest in _costing(options[1:], cost - choice.cost))


def _inputs_of_exponentials(graph: Graph) -> set[int]:
    reached, found = np.zeros(graph.size, np.int64), 0  # a bit for each input
    for at, ids in enumerate(graph.inputs):
        reached[ids] = 1 << at
    for node in graph.nodes:
        sources = [int(np.bitwise_or.reduce(reached[ids], None)) for ids in node.arguments]
        if node.operation == "divide" and not sources[1]:  # by a temperature
            reached[node.span] = sources[0]
        elif node.operation in _EXPONENTIALS:
            found |= int(np.bitwise_or.reduce(sources))
        elif sources and node.operation not in _LOGARITHMS:
            reached[node.span] = np.bitwise_or.reduce(sources)
    return {at for at in range(len(graph.inputs)) if found >> at & 1}
