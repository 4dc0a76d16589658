"""The result JSON, from which every other report can be made again."""

import msgspec

from lossprobe_reports.model import SCHEMA, Run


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
        return msgspec.json.decode(text, type=Run)
    except msgspec.DecodeError as error:
        raise ValueError(str(error)) from error
