"""Numbers as a reader should see them."""

import decimal
import itertools
import math
import re
from collections.abc import Iterable

from lossprobe_references.formats import FORMATS


def shortest(value: float, dtype: str) -> str:
    """The fewest decimal digits that read back as `value` in `dtype`."""

    def reads_back(number: float) -> bool:
        last_place = _last_place(number, dtype)
        return math.isfinite(number) and round(math.ldexp(number, -last_place)) == math.ldexp(
            value, -last_place
        )

    if not reads_back(value):  # not finite, or a widened output
        return f"{value:.9g}"
    rounded = next(filter(reads_back, (float(f"{value:.{digits}g}") for digits in range(1, 18))))
    # 65504 in float16 reads back from 65500, but a whole number is best shown as it is.
    return repr(value if value.is_integer() and abs(value) < 1e6 else rounded).removesuffix(".0")


def _last_place(value: float, dtype: str) -> int:
    return max(math.frexp(value)[1], FORMATS[dtype].emin + 1) - FORMATS[dtype].precision


def float_below(value: float, dtype: str) -> float:
    return value - math.ldexp(1, _last_place(math.nextafter(value, -math.inf), dtype))


def from_hex(text: str, dtype: str) -> str:
    return shortest(float.fromhex(text), dtype)


def expanded(entries: list[str]) -> list[str]:
    """With n of v for each `v*n`."""
    runs = (entry.partition("*") for entry in entries)
    return [value for value, _, count in runs for _ in range(int(count or 1))]


def condensed(entries: Iterable[str]) -> list[str]:
    runs = ((value, len(list(run))) for value, run in itertools.groupby(entries))
    return [text for value, n in runs for text in ([f"{value}*{n}"] if n > 2 else [value] * n)]


def row_text(entries: list[str], dtype: str) -> str:
    """Space-separated, with `v*n` for n equal entries: the form that `--at` reads."""
    runs = (entry.partition("*") for entry in condensed(expanded(entries)))
    return " ".join(from_hex(value, dtype) + star + count for value, star, count in runs)


def ulps(error: float | None) -> str:
    """Three digits, rounded up."""
    if error is None:
        return "-"
    ceiling = decimal.Context(3, decimal.ROUND_CEILING).create_decimal(repr(max(error, 0.001)))
    return "0" if error == 0 else f"{float(ceiling):.3g}".replace("e+0", "e").replace("e+", "e")


def has_no_digit(error: float | None, dtype: str) -> bool:
    """Whether so many ULPs are half of the true value or more, wherever that lies."""
    return error is not None and error >= 2.0 ** (FORMATS[dtype].precision - 1)


def brief(value: float) -> str:
    """Three digits, for reading and not for replaying."""
    if 1000 <= abs(value) < 1e6:
        return f"{value:.0f}"
    return re.sub(r"e\+?(-?)0?", r"e\1", f"{value:.3g}")


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"


def exact_text(exact: str, digits: int) -> str:
    """The 30-digit truth cut short. Its exponent may be beyond any float's."""
    mantissa, _, exponent = exact.partition("e")
    if not math.isfinite(float(mantissa)) or len(exponent) <= 3:
        return f"{float(exact):.{digits}g}"
    if len(exponent) > 7:
        return "~0" if exponent[0] == "-" else "~inf"
    return f"{float(mantissa):.{digits}g}e{exponent}"
