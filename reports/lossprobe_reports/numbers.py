"""Numbers as a reader should see them."""

import decimal
import itertools
import math

import ml_dtypes
import numpy as np


def shortest(value: float, dtype: str) -> str:
    """The fewest decimal digits that read back as `value` in `dtype`."""
    kind = ml_dtypes.bfloat16 if dtype == "bfloat16" else np.dtype(dtype).type
    with np.errstate(all="ignore"):
        if float(kind(value)) != value:  # a widened output, or NaN
            return f"{value:.9g}"
        options = (float(f"{value:.{digits}g}") for digits in range(1, 18))
        rounded = next(each for each in options if float(kind(each)) == value)
    # 65504 in float16 reads back from 65500, but a whole number is best shown as it is.
    return repr(value if value.is_integer() and abs(value) < 1e6 else rounded).removesuffix(".0")


def from_hex(text: str, dtype: str) -> str:
    return shortest(float.fromhex(text), dtype)


def row_text(values: list[str], dtype: str) -> str:
    """Space-separated, with `v*n` for n equal entries: the form that `--at` reads."""
    runs = ((from_hex(value, dtype), len(list(run))) for value, run in itertools.groupby(values))
    return " ".join(
        f"{text}*{count}" if count > 2 else " ".join([text] * count) for text, count in runs
    )


def ulps(error: float | None) -> str:
    """Three digits, rounded up."""
    if error is None:
        return "-"
    ceiling = decimal.Context(3, decimal.ROUND_CEILING).create_decimal(repr(max(error, 0.001)))
    return "0" if error == 0 else f"{float(ceiling):.3g}".replace("e+0", "e").replace("e+", "e")


def exact_text(exact: str, digits: int) -> str:
    """The 30-digit truth cut short. Its exponent may be beyond any float's."""
    mantissa, _, exponent = exact.partition("e")
    if not math.isfinite(float(mantissa)) or len(exponent) <= 3:
        return f"{float(exact):.{digits}g}"
    if len(exponent) > 7:
        return "~0" if exponent[0] == "-" else "~inf"
    return f"{float(mantissa):.{digits}g}e{exponent}"
