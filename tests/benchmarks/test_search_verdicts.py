"""Whether a default float32 run gives the verdict of a sweep, when the budget is a close call."""

import pytest
from search_candidates import CANDIDATES

import lossprobe

SEEDS = range(3)


@pytest.mark.parametrize(
    ("loss", "label"), CANDIDATES, ids=lambda part: getattr(part, "__name__", part)
)
def test_a_budget_just_under_the_true_maximum_is_exceeded(loss, label, note):
    options = {"function": "bce-logits", "dtype": "float32", "logits": "-1024:1024"}
    (swept,) = lossprobe.compare(loss, labels=label, exhaustive=True, **options).results

    def searched(**effort):
        return [
            lossprobe.compare(loss, labels=label, seed=seed, **effort, **options).results[0]
            for seed in SEEDS
        ]

    shares = [result.max_ulp / swept.max_ulp for result in searched(points=1 << 18)]
    if swept.verdict == "accurate":
        verdicts = [result.verdict for result in searched(max_ulp=0.999 * swept.max_ulp)]
        assert verdicts == ["lossy"] * len(SEEDS)
    else:
        assert {result.verdict for result in searched()} == {swept.verdict}
    note(f"{swept.max_ulp:.4g} ULP; the search alone reaches {min(shares):.0%}")
