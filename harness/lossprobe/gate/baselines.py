"""A baseline: the findings that a team has accepted, and how far each may reach."""

import math
import os
import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any, Literal

import msgspec

from lossprobe.calling.infer import Pin
from lossprobe.catalog.functions import FUNCTIONS, OWN
from lossprobe.config import files, values, witnesses
from lossprobe.config.witnesses import Given
from lossprobe.errors import LossprobeError
from lossprobe.loading.specs import is_file_spec
from lossprobe.run.job import Job
from lossprobe_references.formats import FORMATS
from lossprobe_reports import wording
from lossprobe_reports.json import as_text
from lossprobe_reports.model import VERDICT_OF_KIND, Finding, Result

Key = tuple[str, str, str, str]
"""Candidate, function, dtype and quantity."""

VERSION = 2
_FUNCTION_TEXT = re.compile(r"(?:(\S+) times )?(.*?)(?: \((\w+=.*)\))?", re.DOTALL)


class Accepted(msgspec.Struct, forbid_unknown_fields=True, omit_defaults=True):
    kind: str
    labels: Literal["0", "1", "soft", "hard", "none", "batch"]
    ranges: list[str]
    max_ulp: Annotated[float, msgspec.Meta(ge=0)] = 0
    witnesses: list[str] = []
    """None for a near miss: within the budget, but near enough for another seed to pass it."""


class BaselineEntry(msgspec.Struct, forbid_unknown_fields=True, omit_defaults=True):
    """What is accepted of one candidate, in one dtype, for one quantity."""

    candidate: str
    function: str
    dtype: str
    quantity: Literal["value", "grad", "hess"]
    labels: list[Literal["0", "1", "soft", "hard", "none"]]
    accepted: list[Accepted]
    paths: list[str] = []
    """See `Result.paths`. Version 1 had none, and that is all that its entries lack."""
    harm: dict[str, float | None] = {}
    """See `Result.harm`."""

    @property
    def is_of_version_1(self) -> bool:
        return not self.paths

    @property
    def pin(self) -> Pin:
        scale, name, params = _FUNCTION_TEXT.fullmatch(self.function).groups()  # type: ignore[union-attr]
        pairs = values.assignments(values.any_float)(params.split(", ") if params else [])
        return Pin(
            name, pairs, values.any_float(scale or 1), "soft" in self.labels, self.is_of_version_1
        )

    @property
    def key(self) -> Key:
        return self.candidate, self.function, self.dtype, self.quantity


class _Version(msgspec.Struct):
    lossprobe_baseline: int


class _File(_Version, forbid_unknown_fields=True):
    results: list[BaselineEntry]


class Baseline:
    def __init__(self, path: Path, may_be_new: bool = False) -> None:
        self.path = path
        self.entries: dict[Key, BaselineEntry] = {}
        if path.exists():
            self._read()
        elif not may_be_new:
            raise LossprobeError(f"there is no baseline {path}; --update-baseline writes it")

    def _read(self) -> None:
        text = files.read_text(self.path)
        try:
            version = msgspec.json.decode(text, type=_Version).lossprobe_baseline
            if not 1 <= version <= VERSION:
                raise ValueError(
                    f"it has version {version}, and this lossprobe reads 1 to {VERSION}"
                )
            for entry in msgspec.json.decode(text, type=_File).results:
                if self.entries.setdefault(entry.key, entry) is not entry:
                    raise ValueError(f"it lists {' '.join(entry.key)} twice")
                if not 0 < abs(entry.pin.scale) < math.inf:
                    raise ValueError(f"{entry.function} has no usable factor")
                values.one_of(*FORMATS)(entry.dtype)
                for accepted in entry.accepted:
                    values.one_of(*VERDICT_OF_KIND)(accepted.kind)
                    (
                        list(map(ends_of, accepted.ranges)),
                        list(map(witnesses.read, accepted.witnesses)),
                    )
        except (msgspec.DecodeError, ValueError, RecursionError) as error:
            raise LossprobeError(f"{self.path} is not a usable baseline: {error}") from None

    def name_of(self, candidate: str) -> str:
        """Paths are kept relative to the baseline, so that it works from any folder."""
        if not is_file_spec(candidate):
            return candidate
        path, _, name = candidate.rpartition(":")
        return as_text(
            f"{os.path.relpath(Path(path).resolve(), self.path.resolve().parent)}:{name}"
        )

    def key_of(self, result: Result) -> Key:
        function = wording.function_text(replace(result, function=self.name_of(result.function)))
        return self.name_of(result.candidate), function, result.dtype, result.quantity

    def is_asked_for(self, entry: BaselineEntry, job: Job) -> bool:
        """Whether the entry is the job's, and no `--function` or `--param` asks for another."""
        pin, settings = entry.pin, job.settings
        known = FUNCTIONS.get(pin.function)
        params = dict(known.params(dict(pin.params)) if known else ())
        return (
            entry.candidate == self.name_of(job.candidate.name)
            and self.name_of(settings.function or "") in ("", pin.function)
            and all(
                name in params and str(params[name]) == str(value and float(f"{value:g}"))
                for name, value in settings.param
            )
        )

    def applied_to(self, jobs: Sequence[Job], pinning: bool = True) -> list[Job]:
        """The jobs with their stored witnesses, and held to their function where it is clear."""
        applied = []
        for job in jobs:
            entries = [entry for entry in self.entries.values() if self.is_asked_for(entry, job)]
            rivals = {
                other for other in jobs for entry in entries if self.is_asked_for(entry, other)
            }
            entries = [entry for entry in entries if entry.function != OWN]  # it pins no function
            pin = None
            if pinning and len({entry.function for entry in entries}) == len(rivals) == 1:
                pin = max((entry.pin for entry in entries), key=lambda pinned: pinned.soft)
                pin = pin._replace(function=job.settings.function or pin.function)
            settings = replace(job.settings, baselined=True)
            applied.append(Job(job.candidate, settings, self.witnesses_of(job.candidate.name), pin))
        return applied

    def witnesses_of(self, candidate: str) -> tuple[tuple[str, str, tuple[Given, ...]], ...]:
        return tuple(
            (
                entry.dtype,
                entry.quantity,
                tuple(
                    witnesses.read(text)
                    for accepted in entry.accepted
                    for text in accepted.witnesses
                ),
            )
            for entry in self.entries.values()
            if entry.candidate == self.name_of(candidate)
        )

    def grouped(self, results: Iterable[Result]) -> dict[Key, list[Result]]:
        grouped = defaultdict(list)
        for result in results:
            grouped[self.key_of(result)].append(result)
        return grouped

    def write(self) -> None:
        content = _File(VERSION, [self.entries[key] for key in sorted(self.entries)])
        files.write_text(
            self.path, msgspec.json.format(msgspec.json.encode(content).decode()) + "\n"
        )


def labels_of(finding: Finding) -> Any:
    return finding.label_class if finding.witness.batch is None else "batch"


def ends_of(text: str) -> tuple[float, float]:
    return (math.nan, math.nan) if text == "nan:nan" else values.interval(text)
