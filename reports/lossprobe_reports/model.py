"""What a run found. These classes are the result JSON, field for field.

Inputs and outputs are `float.hex()` strings, so that they replay exactly.
"""

from dataclasses import dataclass, field
from typing import Literal

SCHEMA = 1

Verdict = Literal["accurate", "lossy", "wrong", "broken"]
VERDICTS: tuple[Verdict, ...] = ("accurate", "lossy", "wrong", "broken")
VERDICT_OF_KIND: dict[str, Verdict] = {
    "hang": "broken",
    "crash": "broken",
    "exception": "broken",
    "nan": "broken",
    "overflow": "broken",
    "wrong-value": "wrong",
    "out-of-range": "wrong",
    "swallowed-nan": "wrong",
    "lost-digits": "lossy",
    "flush-to-zero": "accurate",
    "infinite-input": "accurate",
    "non-monotonic": "accurate",
    "layout-dependent": "accurate",
}
"""Worst first. The kinds that leave a result accurate are notes."""

NOT_ALONE = "seen among other inputs; it did not recur alone"
"""Ends the detail of a witness that cannot be replayed by itself."""


@dataclass
class Witness:
    inputs: list[str | list[str]]
    """The input and the label; each a list for a row, or for the pattern of a batch."""
    got: str
    exact: str
    ulp: float
    layout: tuple[int, int, int] = (1, 0, 1)
    """The array's length, the point's position in it, and the stride."""
    element: int | None = None
    batch: int | None = None
    detail: str = ""
    ulp_size: str = "nan"
    """What one ULP is at this point."""
    classes: int | None = None
    """For a batch of rows, the length of each."""


@dataclass
class Operation:
    step: int
    call: str
    place: str
    computed: str
    exact: str
    ulp: float | None


@dataclass
class Cause:
    cause: str
    operation: str
    place: str
    """file.py:line"""
    code: str
    step: int
    reason: str


@dataclass
class Diagnosis:
    causes: list[Cause] = field(default_factory=list)
    """The first operation that does the damage, then those that carry it further."""
    operations: list[Operation] = field(default_factory=list)
    untraced: str | None = None
    """Why no cause is given."""
    symptom: str | None = None


@dataclass
class Finding:
    """One kind over one region of inputs."""

    kind: str
    label: str | None
    label_class: str
    range: tuple[str, str]
    count: int
    scattered: bool
    witness: Witness
    worst: Witness
    replay: str
    diagnosis: Diagnosis | None = None

    @property
    def verdict(self) -> Verdict:
        return VERDICT_OF_KIND[self.kind]

    @property
    def is_note(self) -> bool:
        return self.verdict == "accurate"


@dataclass
class LabelSummary:
    label_class: str
    """0, 1 or soft; hard or soft for rows; none for a function without labels."""
    points: int
    max_ulp: float | None
    p99_ulp: float | None
    median_ulp: float | None
    proven: bool
    """Whether every input was tried, for each label of the class that was tested."""
    safe_range: tuple[str, str] | None
    finite_range: tuple[str, str] | None
    histogram: list[tuple[float, int]]
    """(largest error, points) for each octave of error that has any."""
    profile: list[tuple[float, float, float, str]]
    """(lowest input, highest input, largest error, worst kind) for each cell of inputs."""


@dataclass
class HeatMap:
    """The largest error in a small sample of each cell; None where it had no finite answer."""

    edges: list[float]
    labels: list[float]
    errors: list[list[float | None]]


@dataclass
class Timing:
    inputs: str
    elements: int
    ns_per_element: float
    median_ns_per_element: float


@dataclass
class Result:
    candidate: str
    function: str
    quantity: str
    dtype: str
    verdict: Verdict
    coverage: Literal["exhaustive", "search"]
    points: int
    ns_per_element: float | None
    max_ulp: float | None
    worst: Witness | None
    findings: list[Finding]
    params: dict[str, float | None]
    budget: float
    labels: list[str | None]
    """Those tested; None stands for soft labels drawn at random."""
    variable: str
    """What ranges are ranges of: x, p, or a row's spread."""
    by_label: list[LabelSummary]
    called: str
    output_dtype: str | None
    remarks: list[str]
    skipped: list[str]
    timings: list[Timing]
    mpmath_points: int
    seed: int
    library: str
    value_range: tuple[str, str]
    heat_map: HeatMap | None
    recipe: str
    """Python that calls the candidate on arrays x and z, for regression tests."""
    fix: str | None
    """The source of what to write instead."""
    failures: list[str] = field(default_factory=list)
    """Why it fails the gate; empty if it passes."""


@dataclass
class Omission:
    """Something that was asked for and not measured."""

    candidate: str
    reason: str
    dtype: str | None = None
    quantity: str | None = None


@dataclass
class Run:
    schema: int = SCHEMA
    results: list[Result] = field(default_factory=list)
    skipped: list[Omission] = field(default_factory=list)
    errors: list[Omission] = field(default_factory=list)
    """Candidates that gave no result at all."""
    environment: dict[str, str] = field(default_factory=dict)


def worst_first(results: list[Result]) -> list[Result]:
    return sorted(results, key=lambda each: -VERDICTS.index(each.verdict))
