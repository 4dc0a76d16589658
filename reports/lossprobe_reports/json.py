"""The result JSON, from which every other report can be made again."""

from typing import Any

import msgspec

from lossprobe_references.formats import FORMATS
from lossprobe_reports.migrations import upgrade
from lossprobe_reports.model import SCHEMA, VERDICT_OF_KIND, Result, Run


class _Versioned(msgspec.Struct):
    schema: int


def as_text(text: str) -> str:
    """With the bytes of a path that are no UTF-8 spelled out."""
    return text.encode("utf-8", "backslashreplace").decode()


def encode(value: object) -> str:
    def cleaned(item: Any) -> Any:
        if isinstance(item, dict):
            return {key: cleaned(value) for key, value in item.items()}
        if isinstance(item, list | tuple):
            return [cleaned(value) for value in item]
        return as_text(item) if isinstance(item, str) else item

    try:
        return msgspec.json.encode(value).decode()
    except UnicodeEncodeError:
        return msgspec.json.encode(cleaned(msgspec.to_builtins(value))).decode()


def render(run: Run) -> str:
    return msgspec.json.format(encode(run), indent=0) + "\n"


def parse(text: str) -> Run:
    """Raises ValueError, naming the place, for anything but a result that this version can read."""
    try:
        schema = msgspec.json.decode(text, type=_Versioned).schema
        if not 1 <= schema <= SCHEMA:
            raise ValueError(f"it has schema {schema}, and this version reads 1 to {SCHEMA}")
        run = msgspec.json.decode(text, type=Run)
    except (msgspec.DecodeError, RecursionError) as error:
        raise ValueError(str(error)) from error
    for result in run.results:
        upgrade(result)
        _check(result)
    run.schema = SCHEMA
    return run


def _check(result: Result) -> None:
    """What the types cannot say: that names are known, and that numbers in text are numbers."""
    unknown = {result.dtype} - FORMATS.keys() | {
        finding.kind for finding in result.findings
    } - VERDICT_OF_KIND.keys()
    if unknown:
        raise ValueError(f"it names {unknown.pop()!r}, which is no dtype or kind")
    ranges = [finding.range for finding in result.findings]
    ranges += [
        ends
        for summary in result.by_label
        for ends in (summary.safe_range, summary.finite_range)
        if ends
    ]
    texts = [text for ends in (*ranges, result.value_range) for text in ends]
    texts += [finding.onset for finding in result.findings if finding.onset is not None]
    for witness in (finding.witness for finding in result.findings):
        float(witness.exact)
        if len(witness.arguments) != len(witness.inputs):
            raise ValueError("a witness's arguments and inputs differ in number")
        texts += [witness.got, witness.ulp_size]
        texts += [
            text
            for given in witness.inputs
            for text in ([given] if isinstance(given, str) else given)
        ]
    try:
        for text in texts:
            value, _, count = text.partition("*")
            float.fromhex(value)
            if not 0 < int(count or 1) <= 1 << 24:
                raise ValueError(f"{text} is no run of numbers")
    except OverflowError as error:
        raise ValueError(str(error)) from error
