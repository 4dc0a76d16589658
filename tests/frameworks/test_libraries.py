"""The real libraries, by name and as people call them. Nothing here may skip."""

import runpy

import numpy as np
import pytest

import lossprobe
from helpers import ROOT, assert_fault_is_found, cli, faults, finding, floats, kinds, loss, only
from lossprobe.backends import adapter_for
from lossprobe.catalog.candidates import LIBRARY_PACKAGES
from lossprobe.scoring.floats import dtype_of
from lossprobe_references.formats import FORMATS


@pytest.mark.parametrize("format", FORMATS.values(), ids=FORMATS)
@pytest.mark.parametrize("library", ["torch", "jax", "tensorflow", "keras", "mlx"])
def test_inputs_cross_bit_for_bit(library, format):
    bits = np.random.default_rng(0).integers(0, 2**format.bits, 1 << 16, f"u{format.bits // 8}")
    bits[:3] = 0, 1, 1 << (format.bits - 1)
    adapter = adapter_for(library)
    with adapter.scope(format):
        native = adapter.to_native(bits.view(dtype_of(format)))
        assert format.name in str(native.dtype)
        assert np.array_equal(adapter.to_numpy(native).view(bits.dtype), bits)


# For (loss, gradient) at (label 0, label 1): whether it keeps to the budget.
ACCURATE = {
    "torch": ((False, True), (True, True)),
    "tensorflow": ((True, True), (True, True)),
    "keras": ((True, True), (True, True)),
    "optax": ((True, True), (True, True)),
    "mlx": ((False, False), (False, False)),
    "sklearn": ((True, False), (True, True)),
    "scipy": ((True, True),),
    "statsmodels": ((False, False), (True, False)),  # in float64, which loses the tail later
}


@pytest.mark.parametrize("library", LIBRARY_PACKAGES)
def test_each_library_by_name_in_float32(library):
    results = lossprobe.check(library, dtype="float32").results
    passing = tuple(
        tuple(
            not any(each.label_class == label and each.sets_verdict for each in result.findings)
            for label in "01"
        )
        for result in results
    )
    assert passing == ACCURATE[library]
    if library == "tensorflow":  # its soft-label gradient crosses zero, and its loss cancels
        assert [each.verdict for each in results] == ["lossy", "accurate"]
    assert "  installed" in next(
        line for line in cli("list").stdout.splitlines() if line.startswith(f"  {library}")
    )


def test_a_dtype_that_a_library_lacks_is_skipped():
    report = lossprobe.check("sklearn", quantity="value", points=5000)
    assert [each.dtype for each in report.results] == ["float32", "float64"]
    assert [each.dtype for each in report.run.skipped] == ["float16", "bfloat16"]


def test_a_wrapper_around_torch_loses_the_tail_at_label_0_only():
    spec = loss("frameworks.py:torch_wrapper")
    assert only(lossprobe.check(spec, dtype="float32", labels=0)).verdict == "lossy"
    assert only(lossprobe.check(spec, dtype="float32", labels=1)).verdict == "accurate"
    worst = only(lossprobe.check(spec, dtype="float32", at="-17,0")).worst
    assert (float.fromhex(worst.got), float(worst.exact)) == (0, pytest.approx(4.14e-8, rel=1e-3))


@pytest.mark.parametrize(
    "case", faults(needing_frameworks=True), ids=lambda case: case["candidate"]
)
def test_the_fault_is_found_and_replays(case):
    assert_fault_is_found(case)


@pytest.mark.parametrize(
    ("spec", "options", "function", "verdicts", "called"),
    [
        (
            loss("frameworks.py:torch_mean"),
            {},
            "bce-logits",
            ["accurate", "accurate"],
            "through vmap",
        ),
        (
            loss("frameworks.py:torch_compiled"),
            {"timeout": 1},
            "bce-logits",
            ["broken", "broken"],
            "on torch",
        ),
        (
            loss("frameworks.py:jax_jitted"),
            {"timeout": 1},
            "bce-logits",
            ["accurate", "accurate"],
            "a sum; one element a call through vmap",
        ),
        (
            loss("frameworks.py:tf_function"),
            {"timeout": 1},
            "bce-probs",
            ["lossy", "lossy"],
            "tensorflow (n, 1) arrays",
        ),
        # Its mean drifts by thousands of ULPs over a large batch.
        (loss("frameworks.py:mlx_mean"), {}, "bce-logits", ["lossy", "lossy"], "on mlx"),
        (
            "torch.nn:BCEWithLogitsLoss",
            {"param": "pos_weight=3", "labels": 1},
            "bce-logits",
            ["accurate", "accurate"],
            "reduction='none'",
        ),
        (
            "torch.nn.functional:cross_entropy",
            {"labels": 1},
            "softmax-ce",
            ["lossy", "lossy"],
            "(rows, classes)",
        ),
        (
            "keras.losses:BinaryCrossentropy",
            {"arg": "from_logits=True", "labels": 1},
            "bce-logits",
            ["lossy", "accurate"],  # its default mean is off by 23 ULP in a batch
            "(labels, x)",
        ),
    ],
    ids=lambda value: value.rpartition(":")[2] if isinstance(value, str) and ":" in value else "",
)
def test_styles(spec, options, function, verdicts, called):
    report = lossprobe.check(spec, dtype="float32", points=30_000, **options)
    assert [(each.function, each.verdict) for each in report.results] == [
        (function, each) for each in verdicts
    ]
    assert called in report.results[0].called


def test_the_torch_module_example_has_a_nan_gradient():
    value, grad = lossprobe.check(
        f"{ROOT}/examples/torch_module.py:FocalLoss", dtype="float32"
    ).results
    assert (value.function, value.params["gamma"]) == ("focal", 0.5)
    assert "nan" not in kinds(value)
    assert abs(floats(finding(grad, "nan", "1").witness.inputs)[0]) == 17


def test_a_custom_autograd_function():
    custom = runpy.run_path(loss("frameworks.py"))["torch_custom_backward"]()
    report = lossprobe.check(custom, dtype="float32", points=30_000)
    assert [each.verdict for each in report.results] == ["accurate", "lossy"]


def test_second_derivatives_through_autodiff():
    for library in ("torch", "tensorflow", "optax", "mlx"):
        result = only(
            lossprobe.check(
                library,
                function="sigmoid",
                quantity="hess",
                dtype="float32",
                logits="0.5:2",
                points=5000,
                max_ulp=30,
            )
        )
        assert (result.verdict, result.max_ulp > 0) == ("accurate", True)


@pytest.mark.parametrize(
    ("spec", "function", "library"),
    [
        ("mlx", "bce-probs", "mlx"),
        (loss("frameworks.py:mlx_behind_its_labels"), None, "mlx"),
        (loss("frameworks.py:numpy_beside_mlx"), None, "numpy"),
    ],
)
def test_mlx_code_is_told_from_numpy_code(spec, function, library):
    report = lossprobe.compare(spec, function=function, dtype="float32", at="0.5,1")
    assert f"on {library} " in report.results[0].called
