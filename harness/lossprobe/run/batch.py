"""The results of one whole call from a file: the effect first, then the elements that matter."""

import contextlib
import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from lossprobe.catalog.signature import CLASSES, predictions
from lossprobe.config.options import Settings
from lossprobe.errors import LossprobeError
from lossprobe.inputs.archives import Context, write_call
from lossprobe.inputs.calls import FileCall
from lossprobe.inputs.cuts import Cut, cut_out, item_axes, leading_classes, lengths
from lossprobe.measure.batch.narrow import Narrow
from lossprobe.measure.batch.parts import Batch, judge_batch
from lossprobe.measure.batch.scores import Output, Scores
from lossprobe.measure.case import Prepared
from lossprobe.measure.own.search import MOST_SMALL_ENTRIES
from lossprobe.measure.points import OnePoint
from lossprobe.run.confirm import Confirmed
from lossprobe.run.findings import confirm_findings, witness_of
from lossprobe.run.replay import replay_command
from lossprobe.scoring.example import Example
from lossprobe.scoring.floats import snap, ulps_of
from lossprobe.scoring.kinds import SCORED, Kind
from lossprobe.workers.pool import Pool
from lossprobe_references.formats import FORMATS
from lossprobe_reports import numbers
from lossprobe_reports.model import Diagnosis, Effect, Finding, Result, Verdict, Witness

_HARMFUL = (Kind.NAN, Kind.OVERFLOW, Kind.WRONG_VALUE)


def batch_results(
    pool: Pool,
    cases: Sequence[Prepared],
    settings: Settings,
    call: FileCall,
    advance: Callable[[float], object],
) -> Iterator[Result]:
    """The cases differ only in their quantity."""
    working = [one.case for one in cases if not (one.always_raises or one.case.lacks_gradient)]
    if not working:
        working = [
            replace(cases[0].case, expected=replace(cases[0].case.expected, quantity="value"))
        ]
    batch = judge_batch(pool, working, call, advance)
    for prepared in cases:
        yield _Conclusion(pool, prepared, settings, call, batch).result()


class _Conclusion:
    def __init__(
        self, pool: Pool, prepared: Prepared, settings: Settings, call: FileCall, batch: Batch
    ) -> None:
        self._pool, self._prepared, self._settings = pool, prepared, settings
        self._call, self._batch, self._case = call, batch, prepared.case
        self._expected, opened = prepared.case.expected, call.open()
        self._signature = self._expected.function.signature
        self._arrays = [opened[argument.name] for argument in self._signature]
        self._scores = batch.scores.get(self._expected.quantity, Scores())
        self._untested = [*dict.fromkeys((*prepared.untested, *batch.untested))]

    def result(self) -> Result:
        expected, traits, scores = self._expected, self._prepared.traits, self._scores
        findings = self._findings()
        verdict: Verdict = next((one.verdict for one in findings if one.sets_verdict), "accurate")
        harmful, vague = verdict in ("wrong", "broken"), scores.counts[Kind.HARMLESS]
        left = [f"{vague:,} outputs with no harm, but an error that could not be told to an ULP"]
        if verdict == "accurate" and (
            self._settings.fail_on == "lossy" or self._settings.baselined
        ):
            self._untested += left * (vague > scores.counts.total() / 100)
        scored = [scores.worst[kind][0] for kind in SCORED if kind in scores.worst]
        worst = max(scored, key=lambda output: output.error, default=None)
        parts = [f"judged in {self._batch.parts:,} parts"] * (self._batch.parts > 1)
        return Result(
            candidate=self._case.candidate.name,
            function=expected.function.name,
            quantity=expected.quantity,
            dtype=expected.format.name,
            verdict="undecided" if self._untested and not harmful else verdict,
            coverage="search",
            points=1,
            ns_per_element=None,
            max_ulp=worst.error if worst else None,
            worst=self._witness(worst) if worst else None,
            findings=findings,
            params={},
            budget=expected.budget,
            labels=[],
            variable="input",
            by_label=[],
            called=traits.called.replace(", one example a call", ""),
            output_dtype=traits.output_dtype,
            remarks=[self._call.describe(), *self._prepared.remarks, *parts],
            skipped=left * bool(vague),
            timings=[],
            mpmath_points=0,
            seed=self._settings.seed,
            library=traits.library,
            value_range=((-math.inf).hex(), math.inf.hex()),
            heat_map=None,
            recipe=traits.recipe if findings else "",
            fix=None,
            untested=[] if harmful else self._untested,
            paths=[self._case.convention.summary],
            signature=expected.function.takes,
            truth="own-formula",
            effect=self._effect() if scores.counts else None,
        )

    def _effect(self) -> Effect:
        counts, batch = self._scores.counts, self._batch
        errors, truths = self._scores.squares.tolist()
        unanswered = counts[Kind.NAN] + counts[Kind.OVERFLOW]
        error = math.sqrt(errors / truths) if truths else None
        effect = Effect(counts.total(), unanswered, counts[Kind.WRONG_VALUE], error)
        if self._expected.quantity == "grad":
            effect.outputs = sum(self._arrays[at].size for at in predictions(self._signature))
            outputs = [one for kind in _HARMFUL for one in self._scores.worst.get(kind, ())]
            effect.elements = [*map(self._element_text, outputs[:3])]
        elif batch.whole.outputs == 1:
            got, true = batch.whole.loss, batch.true_loss
            error = abs(got / true - 1) if true else math.nan
            effect = Effect(1, int(not math.isfinite(got)), min(effect.wrong, 1), error)
            effect.loss = got.hex(), true.hex()
        if effect.error is not None and not math.isfinite(effect.error):
            effect.error = None
        return effect

    def _findings(self) -> list[Finding]:
        scores = self._scores
        if not scores.counts:  # it raises, or has no gradient, whatever the inputs
            self._untested.append("it gives no gradient")
            return self._confirmed(self._case.plain_example(1.0))
        kinds = [kind for kind in _HARMFUL if kind in scores.counts]
        findings = [*filter(None, map(self._harm, kinds))]
        if scores.counts[Kind.UNDECIDED] and not self._untested:
            count = scores.counts[Kind.UNDECIDED]
            self._untested.append(f"{count:,} outputs whose true value could not be decided")
            findings = findings or [*filter(None, [self._harm(Kind.UNDECIDED)])]
        if Kind.LOST_DIGITS in scores.counts:
            findings.append(self._unconfirmed(Kind.LOST_DIGITS, self._settings))
        return findings

    def _harm(self, kind: Kind) -> Finding | None:
        """From the smallest cut that shows it. If that is small, mpmath has the last word."""
        output = self._scores.worst[kind][0]
        telling = output
        if self._expected.quantity == "value":  # the gradient may show which item is to blame
            slopes = self._batch.scores.get("grad", Scores()).worst
            telling = next((slopes[one][0] for one in _HARMFUL if one in slopes), output)
        place = (
            self._place(telling)[1]
            if self._expected.quantity == "grad" or telling is not output
            else {}
        )
        cut = self._pool.run(Narrow(self._case, self._call, kind, output.cut, place))
        arrays = cut_out(self._signature, self._arrays, cut)
        if sum(array.size for array in arrays) > MOST_SMALL_ENTRIES:
            return None if kind == Kind.UNDECIDED else self._large(kind, cut)
        confirmed = self._confirmed(self._example(cut))
        found = next((one for one in confirmed if one.verdict in ("wrong", "broken")), None)
        if found:
            found.count, found.witness.detail = self._scores.counts[kind], ""
        elif kind == Kind.NAN or (kind == Kind.OVERFLOW and self._case.uncaptured):
            return self._large(kind, cut)
        elif kind != Kind.UNDECIDED:
            count = self._scores.counts[kind]
            self._untested.append(f"{count:,} outputs that seem {kind.label}, but not when alone")
        return found

    def _confirmed(self, example: Example) -> list[Finding]:
        tally = self._pool.run(OnePoint(self._case, self._case.point(example)))
        findings = confirm_findings(self._pool, [self._prepared], self._settings, (0.0,), tally)
        for finding in findings:
            whole = replace(finding.witness, alone=False)
            finding.replay = replay_command(self._case, self._settings, Kind.NAN, whole)
        return findings

    def _large(self, kind: Kind, cut: Cut) -> Finding:
        """Its witness goes to a file beside the user's, unless it is all of that."""
        arrays, settings = cut_out(self._signature, self._arrays, cut), self._settings
        if any(one.size < other.size for one, other in zip(arrays, self._arrays, strict=True)):
            source, expected = Path(self._call.archive.name), self._expected
            name = f"{source.stem}.{expected.format.name}-{expected.quantity}-{kind.label}.npz"
            named = dict(zip((one.name for one in self._signature), arrays, strict=True))
            plain = {key: repr(value) for key, value in self._call.settings.items()}
            with contextlib.suppress(LossprobeError):  # the user's file shows it too
                write_call(source.with_name(name), named, Context(settings=plain))
                settings = replace(settings, inputs=str(source.with_name(name)))
        finding = self._unconfirmed(kind, settings)
        entries = sum(array.size for array in arrays)
        finding.diagnosis = Diagnosis(
            untraced=f"it takes {entries:,} entries together, which are in {settings.inputs}"
        )
        return finding

    def _unconfirmed(self, kind: Kind, settings: Settings) -> Finding:
        witness = self._witness(self._scores.worst[kind][0])
        size = max(
            max(abs(float(array.min())), abs(float(array.max())))
            for argument, array in zip(self._signature, self._arrays, strict=True)
            if argument.continuous
        ).hex()
        replay = replay_command(self._case, settings, kind, witness)
        count = self._scores.counts[kind]
        return Finding(
            kind.label, None, "none", (size, size), count, True, witness, witness, replay
        )

    def _example(self, cut: Cut) -> Example:
        pairs = zip(
            cut_out(self._signature, self._arrays, cut), self._case.convention.types, strict=True
        )
        hints, predicted = self._case.candidate.hints, predictions(self._signature)
        return Example.of(
            *(
                array
                if own or (hints.autocast and at not in predicted)
                else snap(array, self._expected.format)
                for at, (array, own) in enumerate(pairs)
            )
        )

    def _place(self, output: Output) -> tuple[int, dict[str, int], list[int]]:
        """For a slope: its argument, and its index in the whole batch, by name and in full."""
        element = output.element
        for at in predictions(self._signature):
            axes = self._signature[at].axes
            kept = [
                output.cut.get(axis, range(size))
                for axis, size in zip(axes, self._arrays[at].shape, strict=True)
            ]
            shape = [*map(len, kept)]
            if element < math.prod(shape):
                break
            element -= math.prod(shape)
        index = [one[int(i)] for one, i in zip(kept, np.unravel_index(element, shape), strict=True)]
        pairs = zip(axes, index, strict=True)
        return at, {axis: i for axis, i in pairs if not axis.isdigit()}, index

    def _entry_name(self, at: int, index: Sequence[int]) -> str:
        name = self._signature[at].name
        return (self._call.keys[name] or name) + f"[{','.join(map(str, index))}]" * bool(index)

    def _element_text(self, output: Output) -> str:
        """Each argument's entry at the place of one slope."""
        (by, place, index), dtype = self._place(output), self._expected.format.name
        entries = []
        for at, (argument, array) in enumerate(zip(self._signature, self._arrays, strict=True)):
            alike = argument.axes == self._signature[by].axes
            if alike or all(axis in place for axis in argument.axes):
                own = index if alike else [place[axis] for axis in argument.axes]
                name = array.dtype.name if array.dtype.name in FORMATS else "float64"
                entries.append(
                    f"{self._entry_name(at, own)}={numbers.shortest(float(array[*own]), name)}"
                )
        true = "" if math.isnan(output.truth) else f", true {output.truth:.6g}"
        return f"{', '.join(entries)}: slope {numbers.shortest(output.got, dtype)}{true}"

    def _witness(self, output: Output) -> Witness:
        """Of an output of the batch. Its inputs are only those nearest to it."""
        by, place = "", dict[str, int]()
        if self._expected.quantity == "grad":
            at, place, index = self._place(output)
            by = self._entry_name(at, index)
        cut: Cut = {axis: [place.get(axis, 0)] for axis in item_axes(self._signature)}
        if CLASSES in lengths(self._signature, self._arrays):
            item = cut_out(self._signature, self._arrays, cut)
            kept = leading_classes(self._signature, item, 1) | {place.get(CLASSES, 0)}
            cut = {**cut, CLASSES: sorted(kept)}
        point = self._case.point(self._example(cut), 0)
        point = point._replace(got=output.got, error=output.error, alone=False)
        ulp = float(ulps_of(np.array(output.truth), self._expected.format))
        witness = witness_of(self._case, Confirmed(Kind.OK, point, f"{output.truth:.12g}", ulp))
        return replace(witness, by=by, detail="within its batch")
