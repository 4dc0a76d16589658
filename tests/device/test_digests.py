"""The GPU's sweep against the host's, over the same outputs."""

import dataclasses

import numpy as np
import pytest

from helpers import loss
from lossprobe.calling.convention import Candidate, Convention
from lossprobe.catalog.functions import FUNCTIONS
from lossprobe.config.options import Hints
from lossprobe.errors import InternalError
from lossprobe.measure.case import Case
from lossprobe.measure.device_sweep import DeviceSweep
from lossprobe.measure.sweep import Sweep
from lossprobe.oracle import device
from lossprobe.scoring.expected import Expected
from lossprobe.scoring.kinds import SCORED, TESTED
from lossprobe.scoring.regions import regions_of
from lossprobe_references.formats import FLOAT32

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning", "ignore:.*Grid size")

# Unaligned, around: both zeros, both infinities, and where tails cancel, underflow and overflow.
CENTRES = [0.0, 2.0**-126, 2.0, 3.0, 12.0, 16.6, 30.0, 88.7, 103.5, np.inf]
POINTS = 700_001


def case_for(name, function="bce-logits", quantity="value", **params):
    function = FUNCTIONS[function]
    spec = name if name == "torch" else loss(f"on_device.py:{name}")
    return Case(
        Candidate(spec, Hints(device="cuda")),
        function,
        Convention("torch", labelled=function.labelled, params=tuple(params.items())),
        Expected(function, function.params(params), quantity, FLOAT32),
        60,
        function.domain,
    )


def outline(tally):
    """Ends are compared as text, so that NaN equals NaN."""
    regions = regions_of(tally)
    worst = [entry.worst.error for place, entry in tally.cells.items() if place.kind in SCORED]
    return (
        tally.count(*TESTED),
        [
            (each.kind, each.merged.points, *(repr(end.position) for end in each.merged[1:3]))
            for each in regions
        ],
        [max(worst, default=0), *(each.merged.worst.error for each in regions)],
    )


@pytest.mark.parametrize(
    ("case", "label"),
    [
        (case_for("naive"), 1.0),
        (case_for("naive", quantity="grad"), 0.0),
        (case_for("tf_formula"), 0.9375),
        (case_for("widened"), 0.25),
        (case_for("raises_in_a_band"), 0.0),
        (case_for("torch", pos_weight=3.0), 1.0),
        (case_for("torch", quantity="hess"), 1.0),
        (case_for("careful", "focal", "grad"), 0.75),
        (case_for("short_of_one", "sigmoid"), 0.0),
    ],
    ids=lambda each: getattr(each, "candidate", Candidate(str(each))).name.rpartition(":")[2],
)
def test_counts_edges_and_maxima_equal_the_hosts(case, label):
    for centre in np.float32(CENTRES).view(np.uint32).tolist():
        for sign in (0, 1 << 31):
            first = sign + max(centre - POINTS // 2, 0)
            ours, theirs = (
                type(each.__name__, (each,), {"appeals": 4096})(
                    case, case.held(label), first, POINTS
                ).run()
                for each in (DeviceSweep, Sweep)
            )
            assert outline(ours)[:2] == outline(theirs)[:2], hex(first)
            assert outline(ours)[2] == pytest.approx(outline(theirs)[2], abs=0.002, rel=1e-9)
            assert ours.histogram.sum() == pytest.approx(theirs.histogram.sum(), abs=2048)


def test_the_order_in_which_blocks_finish_never_shows():
    task = DeviceSweep(case_for("tf_formula"), (0.9375,), 0x40000000, 1 << 26)
    first, second = task.run(), task.run()
    assert first.cells == second.cells
    assert (first.histogram == second.histogram).all()


@pytest.mark.parametrize(
    "damage", [{"budget": 1e9}, {"format": dataclasses.replace(FLOAT32, precision=23)}]
)
def test_a_damaged_device_oracle_stops_the_run(damage, monkeypatch):
    sound = device.settings
    monkeypatch.setattr(
        device, "settings", lambda expected: sound(dataclasses.replace(expected, **damage))
    )
    with pytest.raises(InternalError, match="on the GPU"):
        DeviceSweep(case_for("naive"), (1.0,), 0x41000000, 1 << 20).run()
