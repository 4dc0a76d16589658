"""What trial calls show of a candidate that is judged by its own formula: shapes and capture."""

import contextlib
import math
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from lossprobe.backends.adapter import NO_GRADIENT
from lossprobe.calling.caller import BadOutput, Raised, Unavailable
from lossprobe.calling.describe import describe_call
from lossprobe.calling.recipes import recipe
from lossprobe.catalog.signature import CLASSES
from lossprobe.diagnose.steps import Opaque, first_mismodelled, steps_of
from lossprobe.errors import NotJudged, NotMeasured, Uncaptured
from lossprobe.graph.graph import MOST_SCALARS, Graph
from lossprobe.inputs.tensors import Generator
from lossprobe.measure.case import Case, Prepared, Traits
from lossprobe.measure.evaluator import evaluator_for
from lossprobe.measure.own.formulas import formulas_for
from lossprobe.measure.speed import caller_types
from lossprobe.run.traits import flushes
from lossprobe.scoring.example import Example
from lossprobe.scoring.floats import snap
from lossprobe.workers.pool import Pool

_MOST_SCALARS, _MOST_NODES = 1_500_000, 4000  # of the value's graph, at a real size
_CLASSES, _SIDE, _BATCH = 50_000, 512, 70_000
_VMAP_TRIALS = 96
_MOST_VMAP_MISSES = 0.05  # of ill-conditioned examples, where last bits decide
NOT_CHECKED = (
    "judged by its own formula in exact arithmetic; "
    "whether that is the formula you meant is not checked"
)


class Trial(NamedTuple):
    case: Case
    traits: Traits
    raises: bool = False


@dataclass(frozen=True)
class TryOwn:
    """A task. Raises `NotMeasured` where the dtype or the quantity is refused."""

    case: Case
    sizes: dict[str, int] | None
    asked: bool

    def run(self) -> Trial:
        case = self.case
        if case.expected.function.whole:
            case = replace(case, sizes=((*sorted((self.sizes or {}).items()),),))
            try:
                evaluator = evaluator_for(case)
                _, raised = evaluator.call(case.plain_example(1.0).block())
            except (Raised, Unavailable) as error:
                raise NotMeasured(str(error), self.asked) from None
            caller, failure = evaluator.caller, evaluator.caller.failure
            if raised and (
                failure.lacks_kernel or (not caller.derivatives and failure.refuses("dtype"))
            ):
                raise NotMeasured(raised[0], self.asked)
            lacks = (
                NO_GRADIENT in raised[0]
                if raised
                else bool(caller.derivatives) and self._is_flat(case)
            )
            if not raised:
                case = replace(case, sizes=self._small_sizes(case))
            traits = Traits(
                describe_call(caller),
                caller.adapter.compiles,
                caller.adapter.name,
                recipe(caller, case.candidate),
                getattr(caller, "output_dtype", None),
                flushes(evaluator),
                lacks,
            )
            case = replace(
                case, lacks_gradient=lacks, expected=replace(case.expected, flushes=traits.flushes)
            )
            if raised:
                return Trial(case, traits, True)
        else:
            traits = Traits("")
        self._require_repeatable(case)
        case = replace(
            case, uncaptured=self._why_uncaptured(case) if case.expected.function.own else ""
        )
        if case.expected.function.whole and not case.given:
            convention = replace(case.convention, vmap=self._vmap_agrees(case))
            case = replace(
                case, convention=convention, sizes=(*case.sizes, *self._large_sizes(case))
            )
            traits = replace(traits, called=describe_call(evaluator_for(case).caller))
        return Trial(case, traits)

    @staticmethod
    def _generator(case: Case, sizes: Any) -> Generator:
        return Generator(
            case.expected.function.signature,
            dict(sizes),
            case.expected.format,
            np.random.default_rng(1),
        )

    def _is_flat(self, case: Case) -> bool:
        """Whether its value moves while its gradient is 0, as when JAX has it stopped."""
        block = self._generator(case, case.sizes[0]).mild(8)
        if np.nan_to_num(evaluator_for(case).call(block)[0], nan=1).any():
            return False
        values = evaluator_for(
            replace(case, expected=replace(case.expected, quantity="value"))
        ).call(block)[0]
        return bool(np.ptp(values[:, 0]) > 0)

    def _small_sizes(self, case: Case) -> tuple[Any, ...]:
        """The least that it takes, and a few more; else only the example's own."""
        (usual,), evaluator = case.sizes, evaluator_for(case)
        axes = [axis for axis, _ in usual]
        last = (
            CLASSES
            if CLASSES in axes
            else next(
                (
                    one.axes[-1]
                    for one in case.expected.function.signature
                    if one.axes and one.axes[-1] in axes
                ),
                "",
            )
        )
        wanted = [
            {axis: 2 if axis == CLASSES else 1 for axis in axes},
            {axis: 3 if axis == last else 2 for axis in axes},
            {axis: min(size, 4) + (size == 2) for axis, size in usual},
            {axis: 32 if axis == last else 2 for axis in axes},
        ]
        working = []
        for sizes in dict.fromkeys((*one.items(),) for one in wanted):
            got, raised = evaluator.call(self._generator(case, sizes).mild())
            working += [sizes] * (not raised and bool(np.isfinite(got).all()))
        return (*working,) or (usual,)

    def _large_sizes(self, case: Case) -> list[Any]:
        """Each as large as its graph allows, going by how that grows from 4 to 8."""
        signature, least = case.expected.function.signature, dict(case.sizes[0])
        longest = max((one.axes for one in signature), key=len)
        image = [axis for axis in longest[1:] if axis in least and axis != CLASSES][-2:]
        wanted = [dict.fromkeys(image, _SIDE)] if len(image) == 2 else []
        last = (
            CLASSES
            if CLASSES in least
            else longest[-1]
            if longest[-1] in least and not wanted
            else None
        )
        wanted += [{last: _CLASSES if len(longest) > 1 else _BATCH}] if last else []
        if case.uncaptured or not case.expected.function.own or not wanted:
            return []
        found = []
        for sizes in wanted:
            try:
                small, twice = (self._graph(case, least | dict.fromkeys(sizes, n)) for n in (4, 8))
            except Raised, Uncaptured:
                continue
            length = max(sizes.values())
            for cost, limit in (
                (lambda graph: graph.size, _MOST_SCALARS),
                (lambda graph: len(graph.nodes), _MOST_NODES),
            ):
                ratio = cost(twice) / cost(small)
                if cost(twice) - cost(small) > 8 * (limit == _MOST_NODES):
                    power = max(
                        math.ceil(math.log2(ratio) - 0.1),
                        len(sizes) if limit == _MOST_SCALARS else 1,
                    )
                    length = min(
                        length,
                        int(
                            8
                            * (limit / (cost(twice) - cost(small)) * (1 - 2.0**-power))
                            ** (1 / power)
                        ),
                    )
            found += [(*(least | dict.fromkeys(sizes, length)).items(),)] * (length > 64)
        return found

    def _graph(self, case: Case, sizes: Any) -> Graph:
        return formulas_for(case).capture(Example.at(self._generator(case, sizes).mild(), 0))

    def _mild(self, case: Case) -> Example:
        if case.expected.function.whole:
            return Example.at(self._generator(case, case.sizes[:2][-1]).mild(), 0)
        return case.plain_example(1.0)

    def _require_repeatable(self, case: Case) -> None:
        evaluator, block = evaluator_for(case), self._mild(case).block()
        with contextlib.suppress(Raised):
            first, *others = (evaluator.call(block)[0] for _ in range(3))
            if not all(np.array_equal(first, other, equal_nan=True) for other in others):
                raise NotJudged(
                    f"{case.candidate.name} is random, or keeps state: one input gave "
                    "different results, so it was not judged. Pass its noise in as an argument"
                )

    def _why_uncaptured(self, case: Case) -> str:
        """A capture must give what a plain call gives, by steps that mean what we take them to."""
        formulas, example, format = formulas_for(case), self._mild(case), case.expected.format
        try:
            formula = formulas.formula_of(formulas.capture(example), formulas.order)
            if formula.truth.size > MOST_SCALARS:
                return "its graph is too large"
            graph = formulas.capture(example)
            steps, outputs = steps_of(graph)
        except (Uncaptured, Opaque) as error:
            return str(error)
        except Raised as error:
            return f"it does not run under capture ({error})"
        within = 2.0 ** -min(format.precision - 4, 12)
        plain = (
            formulas.caller(caller_types(evaluator_for(case), example.block()))[0]
            .astype(np.float64)
            .ravel()
        )
        captured = np.array([step.computed for step in outputs])
        if plain.shape != captured.shape or not np.allclose(
            plain, captured, within, within, equal_nan=True
        ):
            return "under capture it gives another result"
        if step := first_mismodelled(steps, within):
            return f"its {step.name} does not do what lossprobe takes it to"
        # The same branches with other values: no constant may change.
        nudged = example
        for at in formulas.roles.predictions:
            nudged = nudged.replaced(at, snap(np.array(example.values[at]) * (1 - 2.0**-5), format))
        with contextlib.suppress(Raised, Uncaptured):
            first, second = (_constants(one) for one in (graph, formulas.capture(nudged)))
            if (
                first["conditions"] == second["conditions"]
                and first["outputs"] != second["outputs"]
            ):
                return "its values pass through Python numbers or compiled code"
        return ""

    def _vmap_agrees(self, case: Case) -> bool:
        """It may swap a kernel for a formula, so it must fail just where single calls do."""
        if case.convention.library not in ("torch", "jax", "mlx"):
            return False
        block = self._generator(case, case.sizes[:2][-1]).draw(_VMAP_TRIALS)
        alone, raised = evaluator_for(case).call(block)
        caller = evaluator_for(replace(case, convention=replace(case.convention, vmap=True))).caller
        try:
            together = caller.guarded(lambda: caller.mapped(block), caller.patience)  # type: ignore[attr-defined]
        except Raised, BadOutput:
            return False
        if (
            raised
            or together.shape != alone.shape
            or (np.isfinite(together) != np.isfinite(alone)).any()
        ):
            return False
        within = 2.0 ** (3 - case.expected.format.precision)
        close = np.isclose(together, alone, within, within, equal_nan=True).all(axis=1)
        return bool(np.mean(~close) <= _MOST_VMAP_MISSES)


def _constants(graph: Graph) -> dict[str, str]:
    found = {}
    for mark in ("conditions", "outputs"):
        nodes = graph.rewritten(marks=[mark]).nodes
        found[mark] = repr([node.values.tolist() for node in nodes if node.operation == "constant"])  # type: ignore[union-attr]
    return found


def examine_own(
    pool: Pool, prepared: Prepared, sizes: dict[str, int] | None, asked: bool
) -> Prepared:
    case, whole = prepared.case, prepared.case.expected.function.whole
    if prepared.always_raises:
        return prepared
    trial = pool.run(TryOwn(replace(case, tests_nan=False), sizes, asked))
    function, uncaptured = case.expected.function, trial.case.uncaptured
    takes = " ".join(f"--takes '{text}'" for text in function.takes)
    return replace(
        prepared,
        case=trial.case,
        traits=trial.traits if whole else prepared.traits,
        always_raises=trial.raises,
        remarks=(*prepared.remarks, *[NOT_CHECKED] * function.own, takes),
        untested=(
            *prepared.untested,
            *[f"only NaN and infinity were sought: {uncaptured}"] * bool(uncaptured),
        ),
    )
