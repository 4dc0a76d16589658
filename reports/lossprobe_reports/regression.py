"""Findings as a pytest file that needs NumPy and the candidate's own library, and no lossprobe."""

import math
import re
import textwrap
from dataclasses import replace
from fractions import Fraction

from lossprobe_references.formats import FORMATS
from lossprobe_reports import numbers, wording
from lossprobe_reports.model import (
    MATERIAL_SHARE,
    MATERIAL_ULPS,
    NOT_ALONE,
    Finding,
    Result,
    Run,
    Witness,
)

_HEADER = '''"""Regression tests written by lossprobe. Each fails until its fault is fixed.

Run pytest from the folder in which lossprobe ran. Exact values come from mpmath.
"""

import faulthandler
import math
import unittest
from fractions import Fraction

import numpy as np


def array(dtype, entries, shape, stride):
    if dtype == "bfloat16":
        from ml_dtypes import bfloat16 as dtype
    runs = [text.partition("*") for text in entries]
    values = [float.fromhex(text) for text, _, count in runs for _ in range(int(count or 1))]
    if stride == 0:  # the call gives each argument its own type
        return np.resize(values, shape), dtype
    spaced = np.full((shape[0] * stride, *shape[1:]), 0.375, dtype)[::stride]
    spaced[:] = np.resize(values, shape)
    return spaced
'''
_HANG_SECONDS = 60


def render(run: Run) -> str:
    parts = [_HEADER]
    for number, result in enumerate(run.results):
        recipes = [*dict.fromkeys(finding.recipe or result.recipe for finding in result.findings)]
        for path, recipe in enumerate(recipes if result.recipe else ()):
            call = f"call_{number}_{path}"
            # A recipe of schema 1 takes x and z.
            body = (
                recipe
                if "arrays" in recipe.rpartition("output = ")[2]
                else f"x, z = arrays[0], arrays[-1]\n{recipe}"
            )
            parts.append(f"def {call}(*arrays):\n{textwrap.indent(body, '    ')}\n")
            parts += [
                _test(result, call, finding, f"{number}_{at}")
                for at, finding in enumerate(result.findings)
                if (finding.recipe or result.recipe) == recipe
            ]
    if unshown := run.lapses + wording.unjudged_lines(run):
        reason = "; ".join([*unshown, "mend that, and write this file again"])
        parts.append(f"def test_all_was_measured():\n    raise AssertionError({reason!r})\n")
    return "\n\n".join(parts)


def _output(result: Result, call: str, witness: Witness, layout: tuple[int, int, int]) -> str:
    length, position, stride = layout
    leading = [] if witness.batch or witness.whole else [length]
    arrays = (
        f"array({result.dtype!r}, {[entries] if isinstance(entries, str) else entries!r}, "
        f"{[*leading, *shape]!r}, {0 if witness.whole else stride:d})"
        for entries, shape in zip(witness.inputs, witness.arguments.values(), strict=True)
    )
    return f"float({call}({', '.join(arrays)}).flat[{witness.element or position:d}])"


def _test(result: Result, call: str, finding: Finding, number: str) -> str:
    witness = finding.witness
    name = re.sub(r"\W", "_", f"{result.dtype}_{result.quantity}_{finding.kind}", flags=re.ASCII)
    lines = [
        repr(f"{result.candidate} {wording.evidence(finding, result)}"),
        f"got = {_output(result, call, witness, witness.layout)}",
        *_assertions(result, call, finding),
    ]
    if not witness.alone:  # it would pass, and prove nothing
        lines[1:] = [f"raise unittest.SkipTest({NOT_ALONE!r})"]
    elif finding.kind == "hang":
        lines[1:2] = [
            f"faulthandler.dump_traceback_later({_HANG_SECONDS}, exit=True)",
            lines[1],
            "faulthandler.cancel_dump_traceback_later()",
        ]
    return f"def test_{number}_{name}():\n" + "".join(f"    {line}\n" for line in lines)


def _assertions(result: Result, call: str, finding: Finding) -> list[str]:
    witness = finding.witness
    if finding.kind == "layout-dependent":
        others = (_output(result, call, witness, (length, 0, 1)) for length in (1, 4099))
        return [f"assert got == {path}" for path in others]
    if finding.kind == "non-monotonic":
        below = numbers.float_below(float.fromhex(str(witness.inputs[0])), result.dtype)
        earlier = replace(witness, inputs=[below.hex()])
        return [f"assert got >= {_output(result, call, earlier, witness.layout)}"]
    exact = float(witness.exact)
    if finding.kind == "swallowed-nan":
        return ["assert math.isnan(got)"]
    if math.isnan(exact):
        skip = "raise unittest.SkipTest('the formula has no value here')"
        return [skip if finding.is_note else "assert math.isfinite(got)"]
    if abs(exact) > FORMATS[result.dtype].largest:
        return [f"assert got == {'-' * (exact < 0)}math.inf"]
    low, high = map(float.fromhex, result.value_range)
    budget = Fraction(result.budget)
    if result.truth == "own-formula" and not finding.is_note and finding.verdict != "lossy":
        # Mending the harm need not make it accurate: a sound loss may cancel.
        material = max(MATERIAL_SHARE, MATERIAL_ULPS * 2.0 ** (1 - FORMATS[result.dtype].precision))
        return [f"assert abs(got - {exact!r}) <= {material * max(1, abs(exact))!r}"]
    truth = f"Fraction({witness.exact!r})" if exact else "0"
    got, ulp = float.fromhex(witness.got), float.fromhex(witness.ulp_size)
    flushed = finding.is_note and got == 0 and exact != 0
    if finding.is_note and not flushed and math.isfinite(got) and low <= got <= high:
        miss = abs(Fraction(got) - Fraction(witness.exact if exact else 0))
        if miss <= budget * Fraction(ulp):
            return ["raise unittest.SkipTest('this note is within the budget')"]
    return [
        f"assert math.isfinite(got) and float({str(low)!r}) <= got <= float({str(high)!r})",
        *["assert got != 0"] * flushed,
        f"ulp = Fraction(float.fromhex({witness.ulp_size!r}))",
        f"assert abs(Fraction(got) - {truth}) <= Fraction({result.budget!r}) * ulp",
    ]
