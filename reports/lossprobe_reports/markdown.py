"""The report for a pull request or a job summary. It is cut to fit a GitHub comment."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from tabulate import tabulate

from lossprobe_reports import commands, numbers, ranking, tables, wording
from lossprobe_reports.faults import Fault, clean_text, worth_showing
from lossprobe_reports.model import Result, Run, by_candidate

_MOST_BYTES = 60_000  # GitHub takes 65,536 characters, and a CI job may add some of its own
_NOTICE_BYTES = 100
_MOST_FAULTS = 3  # of a candidate, in full
_LONGEST_COMMAND = 400
# An underscore inside a word does nothing, and names read better with it.
_ACTIVE = re.compile(r"[\\`*\[\]<>&|~$@#!]|(?<![^\W_])_|_(?![^\W_])|(?<=www)\.|:(?=[/\w]+:|//)")


def escape(text: str) -> str:
    # As character references: they also stop GitHub's links, mentions and emoji.
    return _ACTIVE.sub(lambda match: f"&#{ord(match[0])};", wording.printable(text))


def code(text: str) -> str:
    fence = "`" * (1 + max(map(len, re.findall("`+", text)), default=0))
    return f"{fence} {wording.printable(text)} {fence}"


def _block(diff: str) -> str:
    fence = "`" * (1 + max([2, *map(len, re.findall("`+", diff))]))
    return f"{fence}diff\n{wording.printable_lines(diff)}{fence}"


def table(source: tables.Table) -> str:
    rows = [[escape(cell) for cell in row] for row in source.rows]
    body = tabulate(rows, source.headers, "github", disable_numparse=True) if rows else "None."
    return f"## {source.title}\n\n{body}"


def bullets(heading: str, items: list[str]) -> list[str]:
    return [f"## {heading}", "\n".join(f"- {escape(item)}" for item in items)] if items else []


class _Section(NamedTuple):
    """Items between an opening and a closing. It is cut between items, never within one."""

    opening: str
    items: list[str]
    closing: str = ""
    share: float = 1.0
    """The most that it takes of the room that is left."""

    def within(self, room: int) -> str:
        room = int(room * self.share) - _size(self.opening + self.closing) - _NOTICE_BYTES
        if room < 0 or not self.items:
            return ""
        kept = []
        for item in self.items:
            if _size(item) < room:
                kept.append(item)
                room -= _size(item) + 1
        if left := len(self.items) - len(kept):
            kept.append(f"\n*{left:,} more did not fit here; the HTML report has them.*")
        return "\n".join([self.opening, *kept, self.closing]).strip() + "\n\n"


def _size(text: str) -> int:
    return len(text.encode(errors="backslashreplace"))


def _folded(title: str, items: list[str], opening: str = "", share: float = 0.5) -> _Section:
    return _Section(f"<details><summary>{title}</summary>\n{opening}", items, "\n</details>", share)


def _listed(title: str, lines: list[str], share: float = 0.5) -> _Section:
    items = [f"- {escape(line)}" for line in lines]
    return _folded(f"{title} ({len(lines):,})", items, share=share)


def _rows(source: tables.Table) -> tuple[str, list[str]]:
    """The head and the rows, with no padding to use up the room."""
    header, *rows = (
        f"| {' | '.join(map(escape, row))} |" for row in (source.headers, *source.rows)
    )
    note = f"{escape(source.note)}\n\n" * bool(source.note)
    return f"{note}{header}\n|{' --- |' * len(source.headers)}", rows


def _fault(fault: Fault) -> Iterator[str]:
    yield f"- **{fault.severity}**: {escape(fault.headline)}"
    yield f"  - {escape(fault.evidence)}"
    if fault.place:
        yield f"  - {escape(fault.place)}" + f": {code(fault.code)}" * bool(fault.code)
    yield from (f"  - {escape(line)}" for line in fault.explanation)
    if len(command := commands.explain(fault.finding)) <= _LONGEST_COMMAND:
        yield f"  - {code(command)}"


def _candidate(name: str, results: list[Result], faults: list[Fault]) -> str:
    full = max(min(sum(fault.is_harmful for fault in faults), _MOST_FAULTS), 1)
    lines = [line for fault in faults[:full] for line in _fault(fault)]
    rest = faults[full:]
    hazard = next((fault for fault in rest if fault.severity == "hazard"), None)
    brief = [fault for at, fault in enumerate(rest) if at < _MOST_FAULTS or fault is hazard]
    lines += [f"- **{fault.severity}**: {escape(fault.one_line)}" for fault in brief]
    if left := len(rest) - len(brief):
        lines.append(f"- and {numbers.counted(left, 'more cause')}")
    parts = [f"### {escape(name)}", "\n".join(lines) or escape(clean_text(results))]
    if any(result.truth == "own-formula" for result in results):
        parts.append("Judged by its own formula, which is not itself checked.")
    return "\n\n".join(parts) + "\n"


def _sections(run: Run) -> Iterator[_Section]:
    """The most wanted first, since the last get what room is left."""
    groups = by_candidate(run)
    lead = [wording.answer(run), *ranking.sentences(run)]
    yield _Section("# lossprobe report\n", [f"{escape(line)}\n" for line in lead], share=0.1)
    yield _Section(*_rows(tables.grid(run)), share=0.3)
    yield _listed("Could not run or judge", wording.unjudged_lines(run), 0.1)
    yield _listed("Fails the gate", wording.failure_lines(run), 0.1)
    faults = {name: worth_showing(results) for name, results in groups.items()}
    shown = [name for name in groups if faults[name] or len(groups) == 1]
    yield _Section("", [_candidate(name, groups[name], faults[name]) for name in shown], share=0.7)
    patches = {result.fix: result.candidate for result in run.results if result.fix}
    yield _Section(
        "",
        [f"### Patch for {escape(name)}\n\n{_block(patch)}\n" for patch, name in patches.items()],
        share=0.7,
    )
    for source in (build(run) for build in tables.DETAILS):
        head, rows = _rows(source)
        yield _folded(source.title, rows, f"\n{head}")
    called = [f"{name}: {line}" for name in groups for line in tables.calls(groups[name])]
    yield _listed("How each candidate was called", called)
    yield _listed("Skipped", wording.omission_lines(run.skipped))
    yield _listed("Environment", [f"{name}: {value}" for name, value in run.environment.items()], 1)


def render(run: Run) -> str:
    text = ""
    for section in _sections(run):
        text += section.within(_MOST_BYTES - _size(text))
    return text.removesuffix("\n")
