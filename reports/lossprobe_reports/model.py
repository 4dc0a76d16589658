"""What a run found. These classes are the result JSON, field for field.

Inputs and outputs are `float.hex()` strings, so that they replay exactly.
"""

from dataclasses import dataclass, field
from typing import Literal

SCHEMA = 2

Verdict = Literal["accurate", "lossy", "undecided", "wrong", "broken"]
VERDICTS: tuple[Verdict, ...] = ("accurate", "lossy", "undecided", "wrong", "broken")
SEVERITIES = ("broken", "wrong", "hazard", "lossy", "extreme", "note")
"""Of findings, the gravest first."""
Reach = Literal["working", "extreme"]

VERDICT_OF_KIND: dict[str, Verdict] = {
    "hang": "broken",
    "crash": "broken",
    "no-gradient": "broken",
    "exception": "broken",
    "nan": "broken",
    "overflow": "broken",
    "infinite-input": "broken",
    "undefined": "broken",
    "wrong-value": "wrong",
    "out-of-range": "wrong",
    "swallowed-nan": "wrong",
    "lost-digits": "lossy",
    "clipped": "lossy",
    "capped": "accurate",
    "flush-to-zero": "accurate",
    "non-monotonic": "accurate",
    "layout-dependent": "accurate",
}
"""Worst first. The kinds that leave a result accurate are notes."""

MATERIAL_SHARE, MATERIAL_ULPS = 1e-3, 10
"""An error is material when it is over both, of max(1, |truth|)."""

NOT_ALONE = "seen among other inputs; it did not recur alone"
"""What a report says of a witness that is not `alone`."""


@dataclass
class Witness:
    """One example, with what the candidate gave for it and what it should have."""

    inputs: list[str | list[str]]
    """For each argument, a scalar or the entries of an array."""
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
    arguments: dict[str, list[int]] = field(default_factory=dict)
    """The name and shape of each of `inputs`, whose entries repeat to fill the shape."""
    alone: bool = True
    """False if it failed only among other inputs."""
    by: str = ""
    """For a whole call's gradient, the entry that `element` is, as in `logits[0,2]`."""
    whole: bool = False
    """Whether `inputs` are those of a whole call. An entry `v*n` there stands for n of v."""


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
    reach: Reach = "working"
    """Whether any of it lies among the inputs that training meets, or that the user named."""
    onset: str | None = None
    """The mildest input at which it was seen. Schema 1 did not record it."""
    path: str = ""
    """How the candidate was called, if not as the result says."""
    recipe: str = ""
    """That call, in the form of `Result.recipe`."""

    @property
    def verdict(self) -> Verdict:
        """What its kind means, wherever it lies."""
        return VERDICT_OF_KIND[self.kind]

    @property
    def is_note(self) -> bool:
        return self.verdict == "accurate"

    @property
    def sets_verdict(self) -> bool:
        return self.reach == "working" and not self.is_note

    @property
    def is_hazard(self) -> bool:
        """No answer, at inputs that only some users meet."""
        return self.reach == "extreme" and self.verdict == "broken"

    @property
    def severity(self) -> str:
        """The verdict that it sets; or else hazard, extreme or note."""
        aside = "note" if self.is_note else "hazard" if self.is_hazard else "extreme"
        return self.verdict if self.sets_verdict else aside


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
class Approach:
    """The error at even steps on a straight line from an ordinary call to a witness."""

    errors: list[float | None]
    """In ULPs. None where it could not be judged, or where there is no answer."""
    kinds: list[str]


@dataclass
class Timing:
    inputs: str
    elements: int
    ns_per_element: float
    median_ns_per_element: float


@dataclass
class Effect:
    """What floats did to one quantity of the batch in an `--inputs` file."""

    outputs: int
    unanswered: int
    """Those that are NaN or infinite."""
    wrong: int
    error: float | None
    """The norm of the errors over that of the truths, among outputs that have both."""
    loss: tuple[str, str] | None = None
    """For a value that is one number: as it was returned, and in truth."""
    elements: list[str] = field(default_factory=list)
    """The entries that fare worst, if any is harmed."""


@dataclass
class Result:
    """The verdict and figures of one candidate, in one dtype, for one quantity."""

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
    """What ranges are ranges of: x, p, the size of a row's largest logit, or that of any input."""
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
    """Python that calls the candidate on a tuple `arrays`, for regression tests."""
    fix: str | None
    """A verified diff under its notes, where one was sought. Version 1 held a function's source."""
    failures: list[str] = field(default_factory=list)
    """Why it fails the gate; empty if it passes."""
    untested: list[str] = field(default_factory=list)
    """What was asked for and could not be judged. With any, the result is no pass."""
    scale: float = 1.0
    """The constant by which the candidate multiplies the function."""
    paths: list[str] = field(default_factory=list)
    """Each reduction and kind of label with which it was called."""
    harm: dict[str, float | None] = field(default_factory=dict)
    """For a baseline: the material errors at fixed inputs, as shares of max(1, |truth|).

    None stands for no answer.
    """
    signature: list[str] = field(default_factory=list)
    """The name, role and shape of each argument, as the text of `--takes`."""
    truth: Literal["reference", "own-formula"] = "reference"
    """With own-formula, the candidate's code in exact arithmetic, which is itself not checked."""
    effect: Effect | None = None
    approach: Approach | None = None
    """For whole calls, the way to the first finding's witness."""
    options: str = ""
    """In a store, the flags that tell it from another result of the same candidate."""
    stale: str = ""
    """In a store, why it may no longer hold."""

    @property
    def hazards(self) -> list[Finding]:
        return [finding for finding in self.findings if finding.is_hazard]

    @property
    def has_hazard(self) -> bool:
        """One that its verdict does not already imply."""
        return self.verdict != "broken" and bool(self.hazards)


@dataclass
class Skipped:
    """Something that was not measured."""

    candidate: str
    reason: str
    dtype: str | None = None
    quantity: str | None = None
    undecided: bool = False
    """For an error: the candidate ran, but this could not be judged."""


@dataclass
class Run:
    """All that one command measured."""

    schema: int = SCHEMA
    results: list[Result] = field(default_factory=list)
    skipped: list[Skipped] = field(default_factory=list)
    errors: list[Skipped] = field(default_factory=list)
    """What was asked for and gave no result."""
    environment: dict[str, str] = field(default_factory=dict)
    lapses: list[str] = field(default_factory=list)
    """What a baseline lists and the run no longer measured. Any fails the gate."""
    places: dict[str, str] = field(default_factory=dict)
    """For a scan, the file and line of each loss that was found."""

    @property
    def failed(self) -> bool:
        return bool(self.lapses) or any(result.failures for result in self.results)

    @property
    def unjudged(self) -> list[Skipped]:
        """The errors, and the untested parts of results."""
        return self.errors + [
            Skipped(result.candidate, f"not judged: {reason}", result.dtype, result.quantity, True)
            for result in self.results
            for reason in result.untested
        ]


def worst_first(results: list[Result]) -> list[Result]:
    return sorted(results, key=lambda result: -VERDICTS.index(result.verdict))


def by_candidate(run: Run) -> dict[str, list[Result]]:
    """The candidate with the worst verdict first. Its results stay in their order."""
    groups: dict[str, list[Result]] = {result.candidate: [] for result in worst_first(run.results)}
    for result in run.results:
        groups[result.candidate].append(result)
    return groups
