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

from lossprobe.catalog.signature import ROLES, Argument, Signature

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
    except ValueError, TypeError, OverflowError:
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


class Entries(tuple[float, ...]):
    """One argument's part of `--at`."""

    shape: tuple[int, ...] | None = None


def point(value: Any) -> tuple[tuple[float, ...], ...]:
    """A part for each argument: values between spaces, with v*n for n of them, after any `2x3:`."""
    parts = []
    for part in _items(value, ","):
        shape, row = None, list[float]()
        if isinstance(part, str) and ":" in part:
            sizes, _, part = part.partition(":")
            shape = tuple(map(whole(1, MOST_ITEMS), filter(None, sizes.split("x"))))
            whole(1, MOST_ITEMS)(math.prod(shape))
        for item in part.split() if isinstance(part, str) else _items(part, " "):
            entry, _, count = item.partition("*") if isinstance(item, str) else (item, "", "")
            row += [any_float(entry)] * whole(1, MOST_ITEMS - len(row))(count or 1)
        if not row:
            raise ValueError(f"needs at least one value for each argument, not {value!r}")
        parts.append(Entries(row))
        parts[-1].shape = shape
    return tuple(parts)


def takes(value: Any) -> Signature:
    """NAME=ROLE(LO:HI)[AXES] for each argument. Axes that are not given come back as ("?",)."""
    arguments = []
    for item in [value] if isinstance(value, str) else _items(value, ""):
        pattern = r"(\w+)=([\w-]+)(?:\((.*)\))?(?:\[((?:\w+,?)*)\])?"
        if not (parts := re.fullmatch(pattern, text(item).replace(" ", ""))):
            raise ValueError(
                f"must be like target=binary[N,C] or rate=positive(0.1:9)[N], not {item!r}"
            )
        name, role, bounds, axes = parts.groups()
        ends = None if bounds is None else interval(bounds)
        low, high = ROLES[one_of(*ROLES)(role)].range
        if ends and (ends[1] < low or ends[0] > high):
            raise ValueError(f"gives {name} a range that no {role} lies in")
        listed = ("?",) if axes is None else tuple(filter(None, axes.split(",")))
        if math.prod(map(whole(1, MOST_ITEMS), filter(str.isdigit, listed))) > MOST_ITEMS:
            raise ValueError(f"gives {name} over {MOST_ITEMS:,} entries")
        arguments.append(
            Argument(name, role, listed, ends and (max(ends[0], low), min(ends[1], high)))
        )
    if len({argument.name for argument in arguments}) < len(arguments):
        raise ValueError("names an argument twice")
    return tuple(arguments)


def example(value: Any) -> str | bytes:
    """A file or a spec, or else the arguments themselves, pickled."""
    if isinstance(value, str | os.PathLike):
        return text(value)
    if not isinstance(value, tuple | list | Mapping):
        raise ValueError(
            f"must be a file, or the arguments as a tuple or a dict, not {type(value).__name__}"
        )
    import cloudpickle

    try:
        return bytes(cloudpickle.dumps(value))
    except Exception as error:
        raise ValueError(f"cannot be sent to a worker: {error}") from None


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
