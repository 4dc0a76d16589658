"""Plants one fault at a time in a copy of the engine, and requires a default test to catch it."""

import os
import subprocess
import sys

import pytest

from helpers import ROOT, damaged_copy

ORACLE = "tests/test_oracle.py"
BOUND = f"{ORACLE}::test_the_oracle_is_within_a_thousandth_of_an_ulp"
DAMAGES = f"{ORACLE}::test_the_oracle_names_each_damage_as_mpmath_does"
LOOP = "tests/test_measuring.py::test_float16_maxima_and_counts_equal_a_plain_mpmath_loop"
SCRIPT = "tests/test_measuring.py::test_a_float32_sweep_equals_a_numpy_float64_script"
KINDS, TALLY, MERGING = "tests/test_kinds.py", "tests/test_tally.py", "tests/test_merging.py"
RULES = "tests/test_gate_rules.py"
CRASH = "tests/test_unruly_candidates.py::test_a_sweep_with_a_crash_is_not_called_exhaustive"
STATUS = "tests/test_gate.py::test_green_red_green_with_a_baseline_and_red_on_a_regression"

FAULTS = {
    "scoring/kinds.py": [
        ("error > limits.budget, where(", "error > limits.budget + 1, where(", KINDS),
        ("where(harm > 1,", "where(harm > 2,", KINDS),
        ("least = allowance + ", "least = ", KINDS),
        ("(limits.guard > 0) & (", "(limits.guard > 0) | (", KINDS),
        ("miss < 4 * limits.guard", "limits.guard > 0", KINDS),
        (" & (abs(nearest) < limits.smallest_normal)", "", KINDS),
        ("(got < limits.lowest) | (got > limits.highest)", "got > limits.highest", KINDS),
        ("where(got == nearest, Kind.OK, Kind.OVERFLOW)", "Kind.OK", KINDS),
        ("where(got != got, Kind.OK, Kind.SWALLOWED_NAN)", "Kind.OK", KINDS),
        ("(abs(x) < limits.flushed_below)", "(abs(x) < limits.smallest_normal)", KINDS),
    ],
    "scoring/allowances.py": [("/ step) * 2 * half_ulp", "/ step) * half_ulp", KINDS)],
    "oracle/scorer.py": [
        ("& within_range(got, limits)", "", DAMAGES),
        ("error < limits.budget - doubt", "error < 2 * limits.budget", DAMAGES),
    ],
    "oracle/series.py": [("range(14)), 10, 4)", "range(14)), 6, 4)", BOUND)],
    "oracle/formulas/bce_logits.py": [("-(_weigh_positive(z, pos_weight) *", "-(z *", BOUND)],
    "oracle/blocks.py": [("if others or kind >= DOUBTFUL", "if kind >= DOUBTFUL", SCRIPT)],
    "oracle/condensing.py": [("errors[at] > peaks[kind]", "peaks[kind] < 0", SCRIPT)],
    "oracle/recorder.py": [
        ("ahead, tied = error > old", "ahead, tied = error < old", TALLY),
        ("+= weights[at] + first", "+= weights[at]", TALLY),
    ],
    "scoring/tally.py": [
        ("max(self.worst, other.worst", "min(self.worst, other.worst", TALLY),
        ("self.points + other.points", "max(self.points, other.points)", TALLY),
        ("min(self.lowest, other.lowest", "min(self.lowest, other.highest", TALLY),
        ("self.histogram += other.histogram", "self.histogram = other.histogram", TALLY),
    ],
    "scoring/regions.py": [
        ("sum(tested) <= _GAP_CELLS", "True", MERGING),
        ("        if kind in (*kinds, *UNMEASURED)\n", "        if kind in kinds\n", MERGING),
        ("place.label_class == label_class and not", "not", MERGING),
    ],
    "pipeline/gathering.py": [
        ("itertools.islice(tasks(), done, None)", "itertools.islice(tasks(), 0, None)", MERGING),
        ("    self.complete = False\n                done", "    done", MERGING),
    ],
    "pipeline/measuring.py": [(" and not tally.count(*UNMEASURED)", "", CRASH)],
    "pipeline/planning.py": [("(max(low, 0), high + 1)", "(max(low, 0), high)", LOOP)],
    "gating/gate.py": [
        (">= VERDICTS.index(threshold)", "> VERDICTS.index(threshold)", RULES),
        ("serious or finding.is_note", "serious", RULES),
        ('serious and finding.reach == "working"', "serious", RULES),
        ("if objection is None:", "if not objection:", RULES),
        ("if each not in tested", "if False", RULES),
        ("(whole_project or _asked(jobs, baseline, entry))", "whole_project", RULES),
    ],
    "gating/objections.py": [
        ("and each.labels == labels_of(finding)", "", RULES),
        ("and (each.witnesses or finding", "and (True or finding", RULES),
        ("now > _GROWTH * max", "now > 2 * _GROWTH * max", RULES),
        ("if position(high) <= end:", "if True:", RULES),
        ("if start <= reached <= end:", "if reached <= end:", RULES),
        ("_SCATTERED_SLACK if loose else _EXACT_SLACK", "_SCATTERED_SLACK", RULES),
        ("if comparable and clearly_larger", "if not comparable and clearly_larger", RULES),
    ],
    "gating/accepting.py": [("low <= spans[-1][1] or", "True or", RULES)],
    "api.py": [
        ("run.lapses = gate", "_ = gate", RULES),
        (" or self.run.unjudged)", ")", RULES),
    ],
    "cli/presenting.py": [("return PASSED if report.passed else FAILED", "return PASSED", STATUS)],
}


@pytest.mark.parametrize(
    ("file", "before", "after", "tests"),
    [
        pytest.param(file, *each, id=f"{file}-{at}")
        for file in FAULTS
        for at, each in enumerate(FAULTS[file])
    ],
)
def test_it_is_caught(file, before, after, tests, tmp_path):
    done = subprocess.run(
        [sys.executable, "-m", "pytest", "-qx", "-p", "no:cacheprovider", tests],
        cwd=ROOT,
        env=os.environ | damaged_copy(tmp_path, file, before, after),
        capture_output=True,
        text=True,
        check=False,
    )
    assert "1 failed" in done.stdout.splitlines()[-1], done.stdout
