"""Each rule of the gate, on results that are edited by hand."""

from dataclasses import replace

import pytest

from helpers import TESTS
from lossprobe import api
from lossprobe.config import files
from lossprobe.gate.accept import accept
from lossprobe.gate.baselines import Baseline
from lossprobe_reports.model import Run, Skipped

pytestmark = pytest.mark.quick

SAMPLE = files.read_run(TESTS / "formats" / "result-1.json").results[0]  # float16, 1 and soft


def found(kind="lost-digits", low=4.0, high=8.0, ulp=20.0, label_class="1", scattered=False):
    sample = SAMPLE.findings[0]
    return replace(
        sample,
        kind=kind,
        label_class=label_class,
        range=(low.hex(), high.hex()),
        scattered=scattered,
        worst=replace(sample.worst, ulp=ulp),
    )


def result(*findings, **changes):
    return replace(SAMPLE, findings=list(findings), **{"paths": ["reduction none"]} | changes)


def judged(results, baseline=None, errors=(), **options):
    job = api.job_for("naive", options)
    run = Run(results=results, errors=list(errors))
    return api.judged(run, [job.settings] * len(results), [job], baseline, False)


@pytest.fixture
def accepting(tmp_path):
    def written_and_read(*results):
        baseline = Baseline(tmp_path / "base.json", may_be_new=True)
        accept(baseline, results, results, strict=False)
        baseline.write()
        return Baseline(baseline.path)

    return written_and_read


@pytest.mark.parametrize(
    ("options", "failing"),
    [
        ({}, ["swallowed-nan", "hang"]),
        ({"fail_on": "lossy"}, ["lost-digits", "swallowed-nan", "hang"]),
        ({"max_ulp": 10.0}, ["lost-digits", "swallowed-nan", "hang"]),
        ({"fail_on": "broken"}, ["hang"]),
        ({"strict": True}, ["flush-to-zero", "lost-digits", "swallowed-nan", "hang", "nan"]),
    ],
)
def test_thresholds(options, failing):
    findings = map(found, ("flush-to-zero", "lost-digits", "swallowed-nan", "hang"))
    report = judged(
        [result(), result(*findings, replace(found("nan"), reach="extreme"))], **options
    )
    assert [each.kind for _, each in report.failures] == failing
    assert [len(each.failures) for each in report.results] == [0, len(failing)]
    assert not report.passed


def test_a_candidate_that_could_not_run_is_no_pass():
    assert judged([result()]).passed
    assert not judged([result()], errors=[Skipped("other", "it does not load")]).passed


@pytest.mark.parametrize(
    ("before", "now", "objection"),
    [
        (found(), found(), None),
        (found(), found(ulp=25.0, low=3.0, high=11.0), None),
        (found(), found(ulp=27.0), "a larger error"),
        (found(ulp=40.0), found(ulp=99.0), None),
        (found(ulp=40.0), found(ulp=101.0), "a larger error"),
        (found(), found(low=2.5), "a wider region"),
        (found(), found(high=12.0), "a wider region"),
        (found(), found(low=-8.0, high=-4.0), "a wider region"),
        (found("nan"), found("nan", low=3.99), None),
        (found("nan"), found("nan", low=3.8), "a wider region"),
        (found("nan"), found("nan", low=3.8, scattered=True), None),
        (found(), found(label_class="soft"), "a new kind"),
        (found(), found("wrong-value"), "a new kind"),
        (found("wrong-value"), found(), None),
    ],
)
def test_what_a_baseline_lets_pass(before, now, objection, accepting):
    report = judged([result(now)], accepting(result(before)))
    reasons = report.results[0].failures
    assert report.passed == (objection is None), reasons
    assert all(each.startswith(objection) for each in reasons)


def test_a_gap_between_two_accepted_regions_is_not_accepted(accepting):
    baseline = accepting(result(found(low=1.0, high=2.0), found(low=32.0, high=64.0)))
    assert judged([result(found(low=32.0, high=64.0))], baseline).passed
    assert not judged([result(found(low=1.0, high=64.0))], baseline).passed


@pytest.mark.parametrize(
    "other", [{"dtype": "float32"}, {"quantity": "grad"}, {"function": "focal"}, {"candidate": "b"}]
)
def test_an_entry_speaks_for_one_result_and_needs_it_measured(other, accepting):
    baseline = accepting(result(found()))
    assert judged([result(), result(found(), **other)], baseline).failures
    report = judged([result(**other)], baseline)
    assert (report.passed, len(report.run.lapses)) == (False, 1)


def test_only_a_flag_excuses_measuring_less(accepting):
    baseline, hard_only = accepting(result()), result(by_label=SAMPLE.by_label[:1])
    assert not judged([hard_only], baseline).passed
    assert judged([hard_only], baseline, labels=(1.0,)).passed
    assert judged([result(dtype="float32")], baseline, dtype=("float32",)).passed


def test_a_near_miss_does_not_accept_a_wrong_value(accepting):
    baseline = accepting(result(found("wrong-value")))
    (entry,) = baseline.entries.values()
    entry.accepted[0].witnesses = []
    assert judged([result(found())], baseline).passed
    assert not judged([result(found("wrong-value"))], baseline).passed


@pytest.mark.parametrize(
    ("harm", "passes"),
    [({"8,1": 0.19}, True), ({"8,1": 0.21}, False), ({"8,1": None}, False), ({"4,1": 0.1}, False)],
)
def test_harm_at_a_fixed_input_may_not_double(harm, passes, accepting):
    baseline = accepting(result(found("wrong-value"), harm={"8,1": 0.1}))
    assert judged([result(found("wrong-value"), harm=harm)], baseline).passed == passes


@pytest.mark.parametrize(("onset", "passes"), [(30.0, True), (25.0, False)])
def test_harm_in_rows_may_not_come_three_times_nearer(onset, passes, accepting):
    def rows(low):
        each = found("nan", low=low, high=1000.0)
        return result(replace(each, witness=replace(each.witness, inputs=[[low.hex()] * 2] * 2)))

    baseline = accepting(rows(1.0))
    next(iter(baseline.entries.values())).accepted[0].ranges = ["89:1000"]
    assert judged([rows(onset)], baseline).passed == passes


def test_an_entry_is_needed_under_a_flag_that_agrees_with_it(accepting):
    focal = {"function": "focal", "params": {"gamma": 2.0, "alpha": 0.25}}
    baseline, other = accepting(result(**focal)), result(**focal | {"params": {"gamma": 2.0}})
    assert not judged([other], baseline, param=(("gamma", 2.0),)).passed
    assert judged([other], baseline, param=(("alpha", None),)).passed
