"""Plants one fault at a time in a copy of the engine, and requires a test to catch it."""

import os
import re
import subprocess
import sys

import pytest

from helpers import ROOT, damaged_copy

ORACLE = "tests/oracle/test_kernels.py"
BOUND = f"{ORACLE}::test_the_oracle_is_within_a_thousandth_of_an_ulp"
DAMAGES = f"{ORACLE}::test_the_oracle_names_each_damage_as_mpmath_does"
NUMBERS = "tests/oracle/test_numbers.py"
LOOP = "tests/run/test_results.py::test_float16_maxima_and_counts_equal_a_plain_mpmath_loop"
SCRIPT = "tests/run/test_results.py::test_a_float32_sweep_equals_a_numpy_float64_script"
KINDS, TALLY = "tests/scoring/test_kinds.py", "tests/scoring/test_tally.py"
REGIONS, PROOFS = "tests/scoring/test_regions.py", "tests/scoring/test_coverage.py"
GATHER, PEAKS = "tests/measure/test_gather.py", "tests/measure/test_peaks.py -k needle"
RULES = "tests/gate/test_rules.py"
STATUS = "tests/gate/test_gate.py::test_green_red_green_with_a_baseline_and_red_on_a_regression"
CAMPAIGNS = "tests/campaigns/test_campaigns.py::test_"
RESTART = f"{CAMPAIGNS}a_sweep_finds_what_search_missed_and_a_change_of_code_starts_over"
CALLER = "tests/calling/test_caller.py"

OPERATIONS, GRAPHS = "tests/graph/test_operations.py", "tests/graph/test_random_graphs.py"
CAPTURE, REWRITES = "tests/backends/test_numpy_capture.py", "tests/repair/test_rules.py"

CAUGHT = re.compile(r"assert |AssertionError|self-check failed|DID NOT RAISE")
DOES_NOT_RUN = re.compile(r"(Syntax|Indentation|Name|Import|Typing|Type|Attribute)Error|numba\.")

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
    "backends/numpy/functions.py": [
        ("else np.minimum(value, high, out=out)", "else np.maximum(value, high, out=out)", CAPTURE),
        ("np.sqrt(np.sum(x * x, axis,", "np.sqrt(np.sum(x * x * x * x, axis,", CAPTURE),
    ],
    "graph/operations.py": [
        ("-less_one / (2 + less_one)", "-less_one / (2 - less_one)", f"{OPERATIONS} -k tanh"),
        ("power - 1 if exact", "power if exact", GRAPHS),
    ],
    "graph/exact.py": [
        ("choices[2 if x > 0 else 0 if x < 0", "choices[0 if x > 0 else 2 if x < 0", GRAPHS)
    ],
    "graph/graph.py": [("key = key * new.size + argument.ids", "key = key + argument.ids", GRAPHS)],
    "repair/rules.py": [("-> -2 * log_cosh(x)", "-> -log_cosh(x)", REWRITES)],
    "repair/forms.py": [("range(19, 2, -1)", "range(12, 2, -1)", REWRITES)],
    "scoring/allowances.py": [("/ step) * 2 * half_ulp", "/ step) * half_ulp", KINDS)],
    "oracle/scorer.py": [
        ("& within_range(got, limits)", "", DAMAGES),
        ("error < limits.budget - doubt", "error < 2 * limits.budget", DAMAGES),
    ],
    "oracle/series.py": [("range(14)), 10, 4)", "range(14)), 6, 4)", BOUND)],
    "oracle/formulas/bce_logits.py": [("-(_weigh_positive(z, pos_weight) *", "-(z *", BOUND)],
    "oracle/blocks.py": [("if others or kind >= DOUBTFUL", "if kind >= DOUBTFUL", SCRIPT)],
    "oracle/condense.py": [("errors[at] > peaks[kind]", "peaks[kind] < 0", SCRIPT)],
    "oracle/recorder.py": [
        ("error) > severity(*worst)", "error) < severity(*worst)", TALLY),
        ("+= weights[at] + first", "+= weights[at]", TALLY),
    ],
    "scoring/tally.py": [
        ("max(self.worst, other.worst", "min(self.worst, other.worst", TALLY),
        ("self.points + other.points", "max(self.points, other.points)", TALLY),
        ("min(self.lowest, other.lowest", "min(self.lowest, other.highest", TALLY),
        ("self.histogram += other.histogram", "self.histogram = other.histogram", TALLY),
    ],
    "scoring/regions.py": [
        ("sum(tested) <= _GAP_CELLS", "True", REGIONS),
        ("(*kinds, *UNMEASURED, *NO_LIMIT)", "(*kinds, *NO_LIMIT)", REGIONS),
        ("if key.label_class == label_class", "if True", REGIONS),
    ],
    "measure/gather.py": [
        ("itertools.islice(tasks(), done, None)", "itertools.islice(tasks(), 0, None)", GATHER),
        ("    self.complete = False\n                    done", "    done", GATHER),
    ],
    "scoring/coverage.py": [
        (" or tally.count(*UNMEASURED)", "", PROOFS),
        (" - classes_of(self.pending)", "", PROOFS),
    ],
    "oracle/double_double.py": [
        ("self.tail.fma(other.head, self.head.fma(other.tail, rest))", "rest", NUMBERS)
    ],
    "oracle/wide.py": [("_NEGLIGIBLE = 400", "_NEGLIGIBLE = 80", NUMBERS)],
    "oracle/dual.py": [("self.slope - quotient *", "self.slope + quotient *", NUMBERS)],
    "measure/peaks.py": [("start + _STRETCH)", "start + _STRETCH // 4)", PEAKS)],
    "campaigns/stream.py": [
        ("Coverage(labels[:done], (*labels[done:], *endless))", "Coverage(labels)", RESTART),
        (
            "sweep_tasks += len(tasks)",
            "sweep_tasks += len(tasks) + 1",
            f"{CAMPAIGNS}all_16_bit_pairs_make_a_proof",
        ),
        (
            "self._prepared.paths\n            for task",
            "self._prepared.others\n            for task",
            RESTART,
        ),
    ],
    "campaigns/history.py": [('status = "fixed"', 'status = "to retest"', RESTART)],
    "campaigns/migrations.py": [
        (
            "int(_KINDS_OF_1[place[1]])",
            "place[1]",
            f"{CAMPAIGNS}a_store_of_schema_1_still_opens_whole",
        )
    ],
    "calling/caller.py": [
        ("-1 if convention.labels_first else 1", "1", CALLER),
        ("-output if self.negates else output", "output", CALLER),
        ("output[self.output_index]", "output[0]", CALLER),
        ("np.delete(np.arange(count), list(raised))", "np.arange(len(answered))", CALLER),
    ],
    "calling/conversions.py": [
        ("labels == 1, 1, -1", "labels == 1, 1, 0", CALLER),
        ("argmax", "argmin", CALLER),
    ],
    "measure/sweep.py": [("(max(low, 0), high + 1)", "(max(low, 0), high)", LOOP)],
    "gate/rules.py": [
        (">= VERDICTS.index(threshold)", "> VERDICTS.index(threshold)", RULES),
        ("serious or finding.is_note", "serious", RULES),
        ('serious and finding.reach == "working"', "serious", RULES),
        ("if objection is None:", "if not objection:", RULES),
        ("if label not in tested", "if False", RULES),
        ("(whole_project or _asked(jobs, baseline, entry))", "whole_project", RULES),
    ],
    "gate/objections.py": [
        ("and accepted.labels == labels_of(finding)", "", RULES),
        ("and (accepted.witnesses or finding", "and (True or finding", RULES),
        ("now > _GROWTH * max", "now > 2 * _GROWTH * max", RULES),
        ("if position(high) <= end:", "if True:", RULES),
        ("if start <= reached <= end:", "if reached <= end:", RULES),
        ("_SCATTERED_SLACK if loose else _EXACT_SLACK", "_SCATTERED_SLACK", RULES),
        ("if comparable and clearly_larger", "if not comparable and clearly_larger", RULES),
    ],
    "gate/accept.py": [("low <= spans[-1][1] or", "True or", RULES)],
    "api.py": [
        ("run.lapses = rules", "_ = rules", RULES),
        (" or self.run.unjudged)", ")", RULES),
    ],
    "cli/output.py": [("return PASSED if report.passed else FAILED", "return PASSED", STATUS)],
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
        [sys.executable, "-m", "pytest", "-qx", "-p", "no:cacheprovider", *tests.split()],
        cwd=ROOT,
        env=os.environ | damaged_copy(tmp_path, file, before, after),
        capture_output=True,
        text=True,
        check=False,
    )
    assert "1 failed" in done.stdout.splitlines()[-1], done.stdout
    # An edit that does not even run would fail any test, and show nothing about this one.
    reasons = [line for line in done.stdout.splitlines() if line.startswith("E ")]
    assert not any(map(DOES_NOT_RUN.search, reasons)), done.stdout
    assert any(map(CAUGHT.search, reasons)), done.stdout
