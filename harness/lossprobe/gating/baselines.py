"""A baseline: the findings that a team has accepted, and how far each may reach."""

import math
import os
from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path
from typing import Annotated, Any, Literal

import msgspec

from lossprobe import files, parsing, witnesses
from lossprobe.errors import LossprobeError
from lossprobe.importing import is_file_spec
from lossprobe.pipeline.job import Witnesses
from lossprobe_reports import wording
from lossprobe_reports.model import VERDICT_OF_KIND, Finding, Result

Key = tuple[str, str, str, str]
"""Candidate, function, dtype and quantity."""

VERSION = 1


class Accepted(msgspec.Struct, forbid_unknown_fields=True, omit_defaults=True):
    kind: str
    labels: Literal["0", "1", "soft", "hard", "none", "batch"]
    ranges: list[str]
    max_ulp: Annotated[float, msgspec.Meta(ge=0)] = 0
    witnesses: list[str] = []
    """None for a near miss: within the budget, but near enough for another seed to pass it."""


class Entry(msgspec.Struct, forbid_unknown_fields=True):
    candidate: str
    function: str
    dtype: Literal["float16", "bfloat16", "float32", "float64"]
    quantity: Literal["value", "grad", "hess"]
    labels: list[Literal["0", "1", "soft", "hard", "none"]]
    accepted: list[Accepted]

    @property
    def key(self) -> Key:
        return self.candidate, self.function, self.dtype, self.quantity


class _Version(msgspec.Struct):
    lossprobe_baseline: int


class _File(_Version, forbid_unknown_fields=True):
    results: list[Entry]


class Baseline:
    def __init__(self, path: Path, may_be_new: bool = False) -> None:
        self.path = path
        self.entries: dict[Key, Entry] = {}
        if path.exists():
            self._read()
        elif not may_be_new:
            raise LossprobeError(f"there is no baseline {path}; --update-baseline writes it")

    def _read(self) -> None:
        text = files.read_text(self.path)
        try:
            version = msgspec.json.decode(text, type=_Version).lossprobe_baseline
            if version != VERSION:
                raise ValueError(f"it has version {version}, and this lossprobe reads {VERSION}")
            for entry in msgspec.json.decode(text, type=_File).results:
                if self.entries.setdefault(entry.key, entry) is not entry:
                    raise ValueError(f"it lists {' '.join(entry.key)} twice")
                for each in entry.accepted:
                    parsing.one_of(*VERDICT_OF_KIND)(each.kind)
                    list(map(ends_of, each.ranges)), list(map(witnesses.read, each.witnesses))
        except (msgspec.DecodeError, ValueError, RecursionError) as error:
            raise LossprobeError(f"{self.path} is not a usable baseline: {error}") from None

    def name_of(self, candidate: str) -> str:
        """Paths are kept relative to the baseline, so that it works from any folder."""
        if not is_file_spec(candidate):
            return candidate
        path, _, name = candidate.rpartition(":")
        return f"{os.path.relpath(Path(path).resolve(), self.path.resolve().parent)}:{name}"

    def key_of(self, result: Result) -> Key:
        function = (
            self.name_of(result.function)
            if ":" in result.function
            else wording.function_text(result)
        )
        return self.name_of(result.candidate), function, result.dtype, result.quantity

    def witnesses_of(self, candidate: str) -> tuple[tuple[str, str, Witnesses], ...]:
        return tuple(
            (
                entry.dtype,
                entry.quantity,
                tuple(witnesses.read(text) for each in entry.accepted for text in each.witnesses),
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
    return (math.nan, math.nan) if text == "nan:nan" else parsing.interval(text)
