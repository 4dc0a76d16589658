"""Readers for option values, which come as command-line text or as TOML or Python values.

Each raises ValueError with the rest of a sentence that starts with the option's name.
"""

import difflib
import math
import os
import re
from collections.abc import Callable, Iterable, Mapping
from typing import Annotated, Any

import msgspec

Parser = Callable[[Any], Any]

MOST_ITEMS = 1 << 20


def suggestion(word: str, known: Iterable[str]) -> str:
    close = difflib.get_close_matches(word, list(known), 1)
    return f"; did you mean {close[0]}?" if close else ""


def text(value: Any) -> str:
    if not isinstance(value, str | os.PathLike) or not os.fspath(value) or "\0" in os.fspath(value):
        raise ValueError(f"must be text, not {value!r}")
    return str(os.fspath(value))


def _checked(kind: Any, wanted: str, prepare: Parser, strict: bool = True) -> Parser:
    def parse(value: Any) -> Any:
        try:
            return msgspec.convert(prepare(value), kind, strict=strict)
        except msgspec.ValidationError:
            raise ValueError(f"must be {wanted}, not {value!r}") from None

    return parse


switch = _checked(bool, "true or false", lambda value: value)


def any_float(value: Any) -> float:
    try:
        if isinstance(value, bool):
            raise TypeError
        return float.fromhex(value) if isinstance(value, str) and "0x" in value else float(value)
    except (ValueError, TypeError, OverflowError):
        raise ValueError(f"must be a number, not {value!r}") from None


def number(low: float, high: float) -> Parser:
    kind = Annotated[float, msgspec.Meta(ge=low, le=high)]
    return _checked(kind, f"from {low:g} to {high:g}", any_float)


def whole(low: int, high: int) -> Parser:
    kind, wanted = Annotated[int, msgspec.Meta(ge=low, le=high)], f"from {low} to {high:,}"
    return _checked(kind, f"a whole number {wanted}", lambda n: str(n).replace("_", ""), False)


def one_of(*choices: str) -> Parser:
    def parse(value: Any) -> str:
        word = text(value).replace(" ", "")
        if word not in choices:
            raise ValueError(
                f"must be one of {', '.join(choices)}, not {value!r}{suggestion(word, choices)}"
            )
        return word

    return parse


def _items(value: Any, separator: str) -> list[Any]:
    if isinstance(value, str):
        return [part.strip() for part in value.split(separator)]
    return list(value) if isinstance(value, list | tuple) else [value]


def several(parse_item: Parser, most: int = 1024, distinct: bool = True) -> Parser:
    def parse(value: Any) -> tuple[Any, ...]:
        items = [parse_item(item) for item in _items(value, ",")]
        if not 0 < len(items) <= most:
            raise ValueError(f"takes from 1 to {most:,} values, not {len(items):,}")
        return tuple(dict.fromkeys(items) if distinct else items)

    return parse


def interval(value: Any) -> tuple[float, float]:
    ends = _items(value, ":")
    if len(ends) != 2:
        raise ValueError(f"must be LO:HI, not {value!r}")
    low, high = (
        any_float(end if end != "" else default)
        for end, default in zip(ends, (-math.inf, math.inf), strict=True)
    )
    if not low <= high:
        raise ValueError(f"must have LO <= HI, not {value!r}")
    return low, high


def assignments(parse_value: Parser) -> Parser:
    def parse(value: Any) -> tuple[tuple[str, Any], ...]:
        pairs, texts = [], [value] if isinstance(value, str) else _items(value, "")
        if isinstance(value, Mapping):
            pairs, texts = list(value.items()), []
        for item in texts:
            name, equals, setting = text(item).partition("=")
            if not equals:
                raise ValueError(f"must be NAME=VALUE, not {item!r}")
            pairs.append((name.strip(), _Typed(setting.strip())))
        if not all(isinstance(name, str) and name.isidentifier() for name, _ in pairs):
            raise ValueError(f"must name a parameter, not {value!r}")
        return tuple({name: parse_value(setting) for name, setting in pairs}.items())

    return parse


class _Typed(str):
    """Text from after the = of a command-line assignment."""


def as_code(value: Any) -> str:
    return str(value) if isinstance(value, _Typed) else repr(value)


def number_or_none(value: Any) -> float | None:
    return None if value is None or str(value).lower() == "none" else any_float(value)


def point(value: Any) -> tuple[tuple[float, ...], ...]:
    """X or X,Z, where each may be a row: values between spaces, with v*n for n of them."""
    parts = _items(value, ",")
    if len(parts) not in (1, 2):
        raise ValueError(f"must be X or X,Z, not {value!r}")
    rows = []
    for part in parts:
        row: list[float] = []
        for item in part.split() if isinstance(part, str) else _items(part, " "):
            entry, _, count = item.partition("*") if isinstance(item, str) else (item, "", "")
            row += [any_float(entry)] * whole(1, MOST_ITEMS - len(row))(count or 1)
        rows.append(tuple(row))
    if not rows[0] or len(rows[0]) != len(rows[-1]):
        raise ValueError(f"needs as many labels as inputs, and at least one, not {value!r}")
    if not all(0 <= label <= 1 for row in rows[1:] for label in row):
        raise ValueError(f"needs labels from 0 to 1, not {value!r}")
    return tuple(rows)


def duration(value: Any) -> float:
    """Seconds, from text such as 90s, 10m, 1h30m or 2d."""
    units = {"s": 1, "m": 60, "h": 3600, "d": 86400}
    if not re.fullmatch(r"([0-9]+(\.[0-9]+)?[smhd])+", text(value)):
        raise ValueError(f"must be a time such as 90s, 10m or 8h, not {value!r}")
    seconds = sum(
        float(count) * units[unit] for count, unit in re.findall(r"([0-9.]+)([smhd])", value)
    )
    if not 0 < seconds <= 366 * units["d"]:
        raise ValueError(f"must be more than nothing and at most a year, not {value!r}")
    return seconds


def layout(value: Any) -> tuple[int, int, int]:
    parts = _items(value, ":")
    if len(parts) != 3:
        raise ValueError(f"must be LENGTH:POSITION:STRIDE, not {value!r}")
    length = whole(1, MOST_ITEMS)(parts[0])
    return length, whole(0, length - 1)(parts[1]), whole(1, 64)(parts[2])
