"""No false pass and no false alarm, on the real libraries. Numbers are of tests/cases/gate."""

from xml.etree import ElementTree

import pytest

import lossprobe
from helpers import TESTS, assert_replays, checked, finding, gate_case, loss, verdicts

FLOAT32 = "--dtype=float32", "--points=50000"
QUICK = {"dtype": "float32", "points": 20_000}


def test_01_a_missing_or_raising_gradient_is_broken(tmp_path):
    status, results, _ = checked(
        "l.py:detached", "l.py:Custom", *FLOAT32, cwd=gate_case(1, tmp_path)
    )
    assert (status, verdicts(results)) == (1, ["accurate", "broken"] * 2)
    assert [each["findings"][0]["kind"] for each in results[1::2]] == ["no-gradient", "exception"]


def test_a_gradient_that_jax_stops_is_missing_too():
    _, grad = lossprobe.check(loss("frameworks.py:jax_stopped"), **QUICK).results
    assert (grad.verdict, grad.findings[0].kind) == ("broken", "no-gradient")
    assert_replays(grad.findings[0])


def test_02_the_default_reduction_is_tested(tmp_path):
    flags = "--dtype=float16", "--quantity=value"
    status, (result,), _ = checked("l.py:bce", *flags, cwd=gate_case(2, tmp_path))
    first = result["findings"][0]
    assert (status, result["verdict"], first["path"]) == (1, "broken", "reduction mean")


def test_the_gradient_of_a_mean_is_tested_in_a_batch():
    spec = loss("frameworks.py:torch_mean_with_an_undivided_gradient")
    _, grad = lossprobe.check(spec, dtype="float32", points=2000).results
    assert (grad.verdict, grad.findings[0].witness.batch) == ("wrong", 31)
    assert_replays(grad.findings[0])


def test_03_code_is_held_to_its_name_and_parameters(tmp_path):
    names = "focal_no_gamma", "focal_no_alpha", "bce_with_logits", "softplus"
    status, results, _ = checked(
        *(f"l.py:{each}" for each in names), *FLOAT32, cwd=gate_case(3, tmp_path)
    )
    assert (status, verdicts(results)) == (1, ["wrong", "wrong", "broken", "wrong"])


def test_09_a_baseline_pins_the_parameters(tmp_path):
    flags = "--baseline=b.json", "--param=gamma=2"
    assert checked("l.py:focal", *FLOAT32, *flags, cwd=gate_case(9, tmp_path))[0] == 1


def test_15_a_negligible_error_is_lossy(tmp_path):
    flags = "--quantity=value", "--labels=0,1,0.1,0.9", "--fail-on=wrong", "--dtype=float32"
    status, results, _ = checked("l.py:bce", *flags, cwd=gate_case(15, tmp_path))
    assert (status, verdicts(results)) == (0, ["lossy"])


def test_16_reports_fail_with_the_gate(tmp_path):
    flags = "--baseline=b.json", "--out=j.xml", "--out=j.md"
    assert checked("l.py:focal", *FLOAT32, *flags, cwd=gate_case(16, tmp_path))[0] == 1
    assert ElementTree.parse(tmp_path / "j.xml").getroot()[0].get("failures") == "1"
    assert "Fails the gate" in (tmp_path / "j.md").read_text()


@pytest.mark.parametrize(
    "name",
    ["torch", "tensorflow", "optax", "torch.nn:BCEWithLogitsLoss", "torch.nn:CrossEntropyLoss"],
)
def test_the_libraries_own_losses_pass_with_no_flag(name):
    report = lossprobe.check(name, workers=1)
    assert (report.passed, len(report.results)) == (True, 8), str(report)


def test_torchvisions_focal_loss_passes_at_gamma_2_and_is_broken_at_a_half():
    spec = loss("frameworks.py:torchvision_focal")
    assert lossprobe.check(spec, workers=1).passed
    assert lossprobe.check(spec, arg="gamma=0.5", **QUICK).results[1].verdict == "broken"


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("torch.nn:SiLU", {}),
        ("torch.nn:KLDivLoss", {"takes": ["input=log-probs[N,C]", "target=simplex[N,C]"]}),
        (
            "torch.nn:CrossEntropyLoss",
            {"arg": "label_smoothing=0.1", "takes": ["input=logits[N,C]", "target=index[N]"]},
        ),
    ],
)
def test_other_functions_pass_by_their_own_formula(name, options):
    report = lossprobe.check(name, **QUICK, **options)
    assert ({each.truth for each in report.results}, report.passed) == ({"own-formula"}, True)


def test_the_soft_margin_loss_has_only_its_true_overflow():
    value, _ = lossprobe.check("torch.nn:SoftMarginLoss", **QUICK).results
    assert {each.kind for each in value.findings if each.sets_verdict} == {"overflow"}
    assert float.fromhex(finding(value, "overflow", "1").witness.inputs[0]) == -89
    assert_replays(finding(value, "overflow"))


@pytest.mark.parametrize(
    ("spec", "words"),
    [
        (loss("frameworks.py:torch_focal_with_a_detached_weight"), "through its focal weight"),
        ("keras.losses:categorical_crossentropy", "divides the probabilities by their sum"),
    ],
)
def test_a_gradient_that_differs_on_purpose_is_not_called_wrong(spec, words):
    value, *_, grad = lossprobe.check(spec, **QUICK).results
    assert (value.truth, grad.truth) == ("reference", "own-formula")
    assert words in " ".join(grad.remarks)
    assert grad.verdict != "wrong"


def test_keras_may_ignore_alpha_until_it_is_asked_to_balance():
    spec = "keras.losses:BinaryFocalCrossentropy"
    report = lossprobe.compare(spec, arg="from_logits=True", dtype="float32", at="1,1")
    assert report.passed
    assert report.results[0].params == {"gamma": 2, "alpha": None}


def test_a_baseline_of_version_1_is_green_on_the_paths_that_it_never_saw():
    path = TESTS / "formats" / "baselines-1" / "torch-cross-entropy.json"
    report = lossprobe.check("torch.nn:CrossEntropyLoss", baseline=path, dtype="float32")
    assert (report.passed, "class indices" in " ".join(report.gate.unpinned)) == (True, True)
