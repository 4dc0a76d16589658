"""Which of several candidates for one function to use."""

from collections import defaultdict
from statistics import fmean

from lossprobe_reports import tables, wording
from lossprobe_reports.model import VERDICTS, Result, Run, worst_first

type Rivals = dict[str, list[Result]]


def rivals(run: Run) -> dict[str, Rivals]:
    """For each function with two candidates or more. A loss's own formula has no rival.

    Empty unless most candidates have one: else the run is a survey, and nobody is choosing.
    """
    groups: dict[str, Rivals] = defaultdict(lambda: defaultdict(list))
    for result in run.results:
        if result.truth == "reference" and not result.stale:
            groups[wording.function_text(result)][result.candidate].append(result)
    contested = {function: group for function, group in groups.items() if len(group) > 1}
    names = {name for group in contested.values() for name in group}
    return contested if 2 * len(names) > len({one.candidate for one in run.results}) else {}


def best(group: Rivals) -> str:
    """By verdicts, then hazards, then error: on what all of them were measured on, if anything."""
    shared = set.intersection(
        *({(one.dtype, one.quantity) for one in results} for results in group.values())
    )

    def rank(name: str) -> tuple[float, ...]:
        results = [one for one in group[name] if not shared or (one.dtype, one.quantity) in shared]
        verdicts = [VERDICTS.index(result.verdict) for result in results]
        return (
            max(verdicts),
            fmean(verdicts),
            any(result.hazards for result in results),
            max(result.max_ulp or 0 for result in results),
        )

    return min(group, key=rank)


def sentences(run: Run) -> list[str]:
    return [_sentence(function, group) for function, group in rivals(run).items()]


def _sentence(function: str, group: Rivals) -> str:
    name = best(group)
    results = group[name]
    worst = worst_first(results)[0]
    if worst.verdict not in ("accurate", "lossy"):
        return (
            f"Best: none for {function}. Even the least harmful, {name}, is {worst.verdict} in "
            f"{worst.dtype}."
        )
    largest = max(results, key=lambda result: result.max_ulp or 0)
    dtypes = ", ".join(dict.fromkeys(one.dtype for one in results if one.verdict == worst.verdict))
    error = wording.error_text(largest.max_ulp, largest.dtype)
    hazard = ", with a hazard" * any(result.hazards for result in results)
    return (
        f"Best: {name}, of {len(group)} for {function}. It is {worst.verdict} in {dtypes}, "
        f"at worst {error}{hazard}.{_cost(name, group)}"
    )


def _cost(name: str, group: Rivals) -> str:
    timed = [result for result in group[name] if result.ns_per_element]
    if not timed:
        return ""
    own = min(timed, key=lambda result: result.dtype != "float32")
    alike = [
        result
        for results in group.values()
        for result in results
        if (result.dtype, result.quantity) == (own.dtype, own.quantity) and result.ns_per_element
    ]
    fastest = min(alike, key=lambda result: result.ns_per_element or 0)
    cost = f" In {own.dtype} it takes {tables.nanoseconds(own.ns_per_element)} ns an element"
    if fastest is own:
        return f"{cost}, and is the fastest too."
    return (
        f"{cost}; the fastest, {fastest.candidate}, takes "
        f"{tables.nanoseconds(fastest.ns_per_element)} and is {fastest.verdict}."
    )
