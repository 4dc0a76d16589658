import pytest

import lossprobe
from helpers import ROOT, finding, kinds, loss, only


def check(candidate, reference, **options):
    specs = (loss(f"references.py:{each}") for each in (candidate, reference))
    return lossprobe.check(
        next(specs), function=next(specs), dtype="float64", points=600, **options
    )


def test_a_wrong_zero_neither_blames_a_good_candidate_nor_clears_a_bad_one():
    good = only(check("softplus_of_minus", "cancelling", logits="400:600"))
    assert (good.verdict, good.skipped) == ("accurate", [])
    bad = only(check("loses_the_tail", "cancelling", logits="400:600"))
    assert finding(bad, "lost-digits").count == bad.points


def test_what_no_precision_settles_is_undecided():
    specs = [loss(f"references.py:hopeless{each}") for each in ("_candidate", "")]
    result = only(lossprobe.compare(specs[0], function=specs[1], dtype="float64", points=600))
    assert result.verdict == "undecided"
    assert "could not be decided" in " ".join(result.skipped)
    assert float.fromhex(result.by_label[0].safe_range[1]) < 2500
    with pytest.raises(lossprobe.LossprobeError, match="could not be decided"):
        check("hopeless_candidate", "hopeless", logits="5000:9000")


def test_a_reference_must_use_mpmath():
    with pytest.raises(lossprobe.LossprobeError, match="not with math or NumPy"):
        check("softplus_of_minus", "not_mpmath")


def example(name, **options):
    path = ROOT / "examples" / f"{name}.py"
    return lossprobe.check(f"{path}:loss", function=f"{path}:reference", dtype="float32", **options)


def test_the_probit_example():
    result = only(example("probit", points=1000))
    assert {"nan", "overflow", "lost-digits"} <= kinds(result)
    assert 5 < min(abs(float.fromhex(end)) for end in finding(result, "overflow").range) < 6


def test_the_squared_error_example():
    report = example("squared_error", points=1000)
    assert [(each.quantity, each.verdict) for each in report.results] == [
        ("value", "accurate"),
        ("grad", "accurate"),
    ]
    squared = only(example("squared_error", at="-20,1", quantity="grad"))
    entropy = only(lossprobe.check("stable", at="-20,1", quantity="grad", dtype="float32"))
    assert float(squared.worst.exact) == pytest.approx(-4.1223e-9, rel=1e-4)
    assert float(entropy.worst.exact) == pytest.approx(-1)
