"""The search in rounding noise, against every input of a few binades."""

import dataclasses
import sys

import numpy as np
import pytest
from search_candidates import both_sigmoids, hypot_form, log_of_powers, tf_formula
from searchers import subject_for

from lossprobe.functions import FUNCTIONS
from lossprobe.tasks.bench import Bench
from lossprobe.tasks.searching import noise
from lossprobe.tasks.searching.hunt import Hunt
from lossprobe.tasks.searching.search import Search
from lossprobe.tasks.sweep import Sweep


def hunted(subject, label, domain, points=1 << 16):
    bench = Bench(dataclasses.replace(subject, domain=domain))
    with np.errstate(all="ignore"):
        return list(Hunt(bench, np.random.default_rng(0), label, record=1).run(points))


def of_probabilities(p, z):
    return -z * np.log(p) - (1 - z) * np.log1p(-p)


@pytest.mark.parametrize(
    ("loss", "function", "label", "domain"),
    [
        (tf_formula, "bce-logits", 1.0, (0.25, 4)),
        (both_sigmoids, "bce-logits", 0.25, (0.25, 4)),
        (hypot_form, "bce-logits", 0.25, (0.25, 4)),
        (log_of_powers, "bce-logits", 0.5, (0.5, 2)),
        (of_probabilities, "bce-probs", 0.5625, (0.25, 1)),
    ],
)
def test_it_finds_the_worst_of_millions_of_inputs(loss, function, label, domain):
    subject = subject_for(loss, function=FUNCTIONS[function])
    first, end = np.float32(domain).view(np.int32).tolist()
    with np.errstate(all="ignore"):
        swept = Sweep(subject, label, first, end - first).run()
    truth = max(entry.worst.error for entry in swept.entries.values())
    found = max(each.errors.max() for each in hunted(subject, label, domain))
    assert 0.98 * truth <= found <= truth + 0.001


GIVEN = []


def counting(x, z):
    sys.modules[__name__].GIVEN.append(np.array(x, subok=False))  # this one, not a pickled copy
    return tf_formula(x, z)


@pytest.mark.parametrize("points", [1000, 30_000, 100_000])
def test_it_keeps_to_its_points_and_to_the_logits(points):
    GIVEN.clear()
    bench = Bench(dataclasses.replace(subject_for(counting), domain=(-30.3, 2.01)))
    hunt = Hunt(bench, np.random.default_rng(0), 0.25, record=1)
    with np.errstate(all="ignore"):
        scored = list(hunt.run(points))
    assert bool(scored) == (points > 1000)
    assert sum(map(len, GIVEN)) == hunt.spent <= points
    assert all(x.min() >= -30.3 and x.max() <= 2.01 for x in GIVEN)
    assert all((each.x == each.x.astype(np.float32)).all() for each in scored)


def test_a_search_counts_the_watched_points_against_its_budget():
    GIVEN.clear()
    with np.errstate(all="ignore"):
        Search(subject_for(counting), 0.25, 1 << 16, (0,)).run()
    assert 0.99 * (1 << 16) < sum(map(len, GIVEN)) <= 1 << 16


def in_double(x, z):
    return tf_formula(x.astype(np.float64), z.astype(np.float64)).astype(np.float32) * (1 + 2**-22)


def off_by_a_thousandth(x, z):
    return tf_formula(x, z) * np.float32(1.001)


@pytest.mark.parametrize("loss", [in_double, off_by_a_thousandth])
def test_it_stops_at_the_survey_when_no_library_call_can_explain_the_error(loss):
    assert len(hunted(subject_for(loss), 0.25, (-np.inf, np.inf))) == 1


def wrong_when_watched(x, z):
    return tf_formula(x, z) * (1 if type(x) is np.ndarray else 2)


def raises_when_watched(x, z):
    if type(x) is not np.ndarray:
        raise TypeError("plain arrays only")
    return tf_formula(x, z)


@pytest.mark.parametrize("loss", [wrong_when_watched, raises_when_watched])
def test_what_a_candidate_does_when_watched_is_not_held_against_it(loss):
    with np.errstate(all="ignore"):
        tally = Search(subject_for(loss), 0.25, 1 << 16, (0,)).run()
        plain = Search(subject_for(tf_formula), 0.25, 1 << 16, (0,)).run()
    assert {place.kind for place in tally.entries} == {place.kind for place in plain.entries}


def test_the_truth_tells_the_side_of_an_error_and_the_next_error_possible():
    truths, errors = np.array([100.25, 100.25]), np.array([1.75, 2.25])
    sides = noise.sides(truths, errors)
    assert sides.tolist() == [1, -1]
    assert (3 + noise.steps_beyond(3, truths, sides)).tolist() == [3.75, 3.25]
