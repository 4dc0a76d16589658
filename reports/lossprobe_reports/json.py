"""The result JSON, from which every other report can be made again."""

import msgspec

from lossprobe_reports.model import SCHEMA, VERDICT_OF_KIND, Result, Run
from lossprobe_reports.numbers import GRIDS


class _Versioned(msgspec.Struct):
    schema: int


def render(run: Run) -> str:
    return msgspec.json.format(msgspec.json.encode(run).decode(), indent=0) + "\n"


def parse(text: str) -> Run:
    """Raises ValueError, naming the place, for anything but a result that this version can read."""
    try:
        schema = msgspec.json.decode(text, type=_Versioned).schema
        if schema != SCHEMA:
            raise ValueError(f"it has schema {schema}, and this version reads schema {SCHEMA}")
        run = msgspec.json.decode(text, type=Run)
    except (msgspec.DecodeError, RecursionError) as error:
        raise ValueError(str(error)) from error
    for result in run.results:
        _check(result)
    return run


def _check(result: Result) -> None:
    """What the types cannot say: that names are known, and that numbers in text are numbers."""
    unknown = {result.dtype} - GRIDS.keys() | {
        each.kind for each in result.findings
    } - VERDICT_OF_KIND.keys()
    if unknown:
        raise ValueError(f"it names {unknown.pop()!r}, which is no dtype or kind")
    ranges = [each.range for each in result.findings]
    ranges += [
        ends for each in result.by_label for ends in (each.safe_range, each.finite_range) if ends
    ]
    texts = [text for ends in (*ranges, result.value_range) for text in ends]
    for witness in (each.witness for each in result.findings):
        float(witness.exact)
        texts += [witness.got, witness.ulp_size]
        texts += [
            text for each in witness.inputs for text in ([each] if isinstance(each, str) else each)
        ]
    try:
        for text in texts:
            float.fromhex(text)
    except OverflowError as error:
        raise ValueError(str(error)) from error
