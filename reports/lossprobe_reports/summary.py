"""What `check` prints: can it hurt, from which input, because of which line, and what next."""

from collections import defaultdict

from lossprobe_reports import commands, effects, numbers, tables, terminal
from lossprobe_reports.faults import Fault, clean_text, worth_showing
from lossprobe_reports.model import Result, Run, by_candidate
from lossprobe_reports.terminal import command_text, wrap, wrap_line

_SCREEN = 38  # lines; the gate's decision takes two more
_MOST_BRIEF = 4  # faults of a line each
_LONGEST_COMMAND = 2  # lines; a large witness is left to --verbose
_LONGEST_CODE = 88
_HAZARD = "A hazard is a NaN or infinity at inputs that only some users meet."


def render(run: Run) -> str:
    if not run.results:
        return terminal.joined([terminal.skipped_section(run)])
    if effects.are_known(run):
        return effects.render(run)
    grid = terminal.table_text(tables.grid(run, terminal.short_names(run).__getitem__))
    hazards = any(result.hazards for result in run.results)
    closing = wrap_line(f"{_HAZARD} " * hazards + "--verbose prints everything.")
    skipped, groups = terminal.skipped_section(run), by_candidate(run)
    abouts, shared = _abouts(groups)
    room = (_SCREEN - _height([grid, shared, skipped, closing])) // len(groups)
    sections = [
        _candidate(results, abouts[name], room, alone=len(groups) == 1)
        for name, results in groups.items()
    ]
    return terminal.joined([grid, *sections, shared, skipped, closing])


def _abouts(groups: dict[str, list[Result]]) -> tuple[dict[str, str], str]:
    """How each candidate was called, and apart from that the long remarks that several share."""
    calls = {name: tables.calls(results, brief=True) for name, results in groups.items()}
    owners: dict[str, list[str]] = defaultdict(list)
    for name, (_, *remarks) in calls.items():
        for remark in remarks:
            owners[remark].append(name.rpartition(":")[2])
    shared = [remark for remark in owners if owners[remark][1:] and len(remark) > _LONGEST_CODE]
    abouts = {
        name: "\n".join(
            [wrap_line(f"{name}: {called}"), *(wrap(one) for one in remarks if one not in shared)]
        )
        for name, (called, *remarks) in calls.items()
    }
    return abouts, "\n".join(wrap_line(f"{', '.join(owners[one])}: {one}") for one in shared)


def _height(sections: list[str]) -> int:
    """With the blank line after each."""
    return sum(section.count("\n") + 2 for section in sections if section)


def _candidate(results: list[Result], about: str, room: int, alone: bool) -> str:
    """As much as fits in `room` lines. Its gravest fault and its first hazard always stand."""
    failed, faults = any(result.failures for result in results), worth_showing(results)
    if not faults:
        return "\n".join([about, wrap(clean_text(results))])
    harmful, indent = sum(fault.is_harmful for fault in faults), 0 if alone else 2
    least = int(bool(harmful) or failed or alone)
    fix = commands.fix(faults[0].finding) if least else ""
    ending = f"{wrap('For a verified patch:', indent)}\n{command_text(fix, indent + 2)}" * bool(fix)

    def sections(full: int, brief: int) -> list[str]:
        blocks = [*(_block(fault, indent) for fault in faults[:full])]
        blocks.append(_lines(faults[full:], brief, indent))
        if alone:
            return [*blocks, about, ending]
        return ["\n".join(filter(None, [about, *blocks, ending]))]

    # A harmful fault gets its line before another gets its details.
    choices = (
        sections(full, brief)
        for full in range(max(harmful, least), least - 1, -1)
        for brief in range(_MOST_BRIEF, 0, -1)
        if full == least or brief >= min(harmful - full, _MOST_BRIEF)
    )
    chosen = next((one for one in choices if _height(one) <= room), sections(least, 1 - least))
    return "\n\n".join(filter(None, chosen))


def _lines(faults: list[Fault], count: int, indent: int) -> str:
    hazard = next((fault for fault in faults if fault.severity == "hazard"), None)
    shown = [fault for at, fault in enumerate(faults) if at < count or fault is hazard]
    lines = [f"{fault.severity}: {fault.one_line}" for fault in shown]
    if left := len(faults) - len(shown):
        lines.append(f"and {numbers.counted(left, 'more cause')}")
    return "\n".join(wrap(line, indent) for line in lines)


def _block(fault: Fault, indent: int) -> str:
    details = [fault.evidence]
    if fault.place:
        code = (
            fault.code if len(fault.code) <= _LONGEST_CODE else f"{fault.code[:_LONGEST_CODE]}..."
        )
        details.append(f"{fault.place}:  {code}" if code else fault.place)
    lines = [wrap(f"{fault.severity}: {fault.headline}", indent)]
    lines += [wrap(line, indent + 2) for line in (*details, *fault.explanation)]
    command = command_text(commands.explain(fault.finding), indent + 2)
    fits = command.count("\n") < _LONGEST_COMMAND and len(command) <= 2 * terminal.WIDTH
    return "\n".join([*lines, *[command] * fits])
