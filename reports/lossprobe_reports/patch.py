"""What `fix` found, and its text."""

from dataclasses import dataclass, field

from lossprobe_reports import wording
from lossprobe_reports.model import Finding, Result, Run
from lossprobe_reports.tables import Table
from lossprobe_reports.terminal import table_text, wrap

_MOST_REMAINING = 5


@dataclass
class Patch:
    """A change to the candidate's own source, with the whole check before and after it."""

    before: Run
    after: Run | None = None
    diff: str = ""
    """Unified. Empty if nothing is mended."""
    notes: list[str] = field(default_factory=list)
    """What changes, beyond rounding."""
    reason: str = ""
    """Why there is no diff."""
    cost: float | None = None
    """The time of a forward and backward pass, as a multiple of the original's."""
    files: dict[str, tuple[bytes, bytes]] = field(default_factory=dict)
    """The content of each, before and after. Empty unless the user may edit all of them."""

    @property
    def remaining(self) -> list[tuple[Result, Finding]]:
        """The findings that set a verdict afterwards, and the hazards."""
        return [
            (result, finding)
            for result in (self.after or self.before).results
            for finding in result.findings
            if finding.sets_verdict or finding.is_hazard
        ]

    @property
    def text(self) -> str:
        """The diff under its notes, which `git apply` and `patch` skip."""
        return "".join(f"{note}\n" for note in self.notes) + self.diff

    def __str__(self) -> str:
        if self.after is None:
            return f"{wrap(self.reason, 0)}\n"
        cost = [f"It takes {self.cost:.2f} times as long as before."] if self.cost else []
        sections = [
            wording.printable_lines(self.diff).rstrip("\n"),
            table_text(self._table(self.after)),
            "\n".join(wrap(note, 0) for note in (*self.notes, *cost)),
            self._remains(),
        ]
        return "\n\n".join(filter(None, sections)) + "\n"

    def _table(self, after: Run) -> Table:
        def cell(run: Run, dtype: str, quantity: str) -> str:
            results = (it for it in run.results if (it.dtype, it.quantity) == (dtype, quantity))
            return "; ".join(dict.fromkeys(map(_outcome, results))) or "-"

        keys = dict.fromkeys((result.dtype, result.quantity) for result in self.before.results)
        rows = [[*key, cell(self.before, *key), cell(after, *key)] for key in keys]
        return Table("Checked again in full", ["dtype", "quantity", "before", "after"], rows)

    def _remains(self) -> str:
        """Lost digits are in the table."""
        firsts: dict[tuple[str, str], str] = {}
        for result, finding in sorted(self.remaining, key=lambda pair: pair[1].is_hazard):
            if finding.verdict != "lossy":
                text = f"{wording.kind_text(finding)}: {wording.statement(finding, result)}"
                where = f"{result.dtype} {result.quantity}"
                firsts.setdefault((finding.kind, finding.reach), wrap(f"{where}, {text}"))
        return "\n".join(["Not mended", *[*firsts.values()][:_MOST_REMAINING]]) if firsts else ""


def _outcome(result: Result) -> str:
    measured = result.verdict in ("accurate", "lossy") and result.max_ulp is not None
    error = f", {wording.error_text(result.max_ulp, result.dtype)}" if measured else ""
    hazard = ", hazard" if any(finding.is_hazard for finding in result.findings) else ""
    return f"{result.verdict}{error}{hazard}"
