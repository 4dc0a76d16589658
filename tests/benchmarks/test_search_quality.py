"""How near each way of searching gets to the true maximum, which a sweep finds."""

import multiprocessing
import statistics
import time

import numpy as np
import searchers
from held_out import HELD_OUT
from search_candidates import NEEDLES, TUNING, UNSOLVED

import lossprobe
from lossprobe.tasks.searching import weak_spots

BUDGET, GOAL, SEEDS = 1 << 17, 0.95, range(25)
BUDGETS = [
    round(2 ** (step / 2)) for step in range(12, 41)
]  # a search that misses counts as the last
METHODS = (searchers.guided, searchers.uniform_bits, searchers.interval_halving)


def prepared(loss, label):
    """The subject, its label as stored, and its true maximum."""
    (swept,) = lossprobe.compare(
        loss, function="bce-logits", dtype="float32", labels=label, exhaustive=True
    ).results
    return searchers.subject_for(loss), float(np.float32(label)), swept.max_ulp


def for_each(measure, candidates):
    """By name. The measures are of CPU time, so they can share the machine."""
    work = [prepared(*each) for each in candidates]
    with multiprocessing.get_context("fork").Pool() as pool:
        figures = pool.starmap(measure, work, 1)
    return dict(zip((f"{loss.__name__} at {z}" for loss, z in candidates), figures, strict=True))


def compare_on(subject, label, truth):
    """Each method's share at equal evaluations and at equal time, and its evaluations to 95%."""

    def share(method, budget):
        return statistics.median(method(subject, label, budget, seed) for seed in SEEDS) / truth

    def afresh(method):
        """Timed without what an earlier search has left in the cache."""
        return lambda *arguments: weak_spots._page.cache_clear() or method(*arguments)

    figures, allowed = {}, None
    share(searchers.guided, 1024)
    for method in METHODS:
        start = time.process_time()
        reached = share(afresh(method), BUDGET)
        seconds = (time.process_time() - start) / len(SEEDS)
        allowed = allowed or seconds
        needed = next((each for each in BUDGETS if share(method, each) >= GOAL), BUDGETS[-1])
        figures[method.__name__] = reached, share(method, round(BUDGET * allowed / seconds)), needed
    # One seed, stopped at the goal: it makes a few thousand examples a second.
    start = time.process_time()
    trail = np.array(searchers.hypothesis_trail(subject, label, BUDGET, 0, GOAL * truth)) / truth
    in_time = int(len(trail) * allowed / (time.process_time() - start))
    figures["hypothesis"] = (
        trail[-1],
        trail[min(in_time, len(trail) - 1)],
        len(trail) if trail[-1] >= GOAL else BUDGETS[-1],
    )
    return truth, figures


def test_search_quality(note):
    table = for_each(compare_on, [*TUNING, *HELD_OUT])
    for name, (truth, figures) in table.items():
        cells = (f"{method} {a:.1%} / {b:.1%} / {n}" for method, (a, b, n) in figures.items())
        note(f"{name}, {truth:.4g} ULP: {'; '.join(cells)}")
    needed = {method: [figures[method][2] for _, figures in table.values()] for method in figures}
    ours = statistics.geometric_mean(needed.pop("guided"))
    best_method = min(map(statistics.geometric_mean, needed.values()))
    best_of_each = statistics.geometric_mean(map(min, *needed.values()))
    note(
        f"{ours:.0f} evaluations: {ours / best_method:.2f} of the best method's (0.5), "
        f"{ours / best_of_each:.2f} of the best on each"
    )
    assert min(figures["guided"][0] for _, figures in table.values()) >= GOAL
    assert ours / best_method <= 0.5


def shares_of(subject, label, truth):
    return [
        statistics.median(method(subject, label, BUDGET, seed) for seed in SEEDS) / truth
        for method in METHODS
    ]


def test_needles_in_rounding_noise(note):
    needles, unsolved = for_each(shares_of, NEEDLES), for_each(shares_of, UNSOLVED)
    for name, shares in (needles | unsolved).items():
        note(f"{name}: {' / '.join(f'{each:.1%}' for each in shares)}")
    assert min(ours for ours, *_ in needles.values()) >= GOAL
    assert all(ours >= max(others) for ours, *others in unsolved.values())
