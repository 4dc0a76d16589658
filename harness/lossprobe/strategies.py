"""Hypothesis strategies for your own tests. Every value is a Python float, exact in `dtype`."""

import math

from hypothesis import strategies as st

from lossprobe.catalog.signature import REALS, UNIT, Interval
from lossprobe.config.options import format_named
from lossprobe.inputs.scalars import ORDINARY, hard_points, listed_soft_labels
from lossprobe.scoring.floats import snap

__all__ = ["labels", "logits", "probabilities"]


def _floats(
    dtype: str, domain: Interval, *usual: st.SearchStrategy[float]
) -> st.SearchStrategy[float]:
    format = format_named(dtype)
    hard = st.sampled_from(hard_points(format, domain).tolist())
    return st.one_of(*usual, hard).map(lambda value: float(snap(value, format)))


def logits(dtype: str = "float32", allow_infinity: bool = False) -> st.SearchStrategy[float]:
    """Ordinary logits, ones from any binade, and the format's thresholds with their neighbours."""
    largest = format_named(dtype).largest
    anywhere = st.builds(
        math.ldexp,
        st.floats(-1, 1),
        st.integers(format_named(dtype).emin - 8, format_named(dtype).emax),
    )
    domain = REALS if allow_infinity else (-largest, largest)
    return _floats(
        dtype, domain, st.floats(-40, 40), st.floats(-ORDINARY[1], ORDINARY[1]), anywhere
    )


def probabilities(dtype: str = "float32") -> st.SearchStrategy[float]:
    """Dense next to 0 and to 1, both ends included."""
    small = st.floats(-60, 0).map(math.exp2)
    return _floats(dtype, UNIT, st.floats(0, 1), small, small.map(lambda tail: 1 - tail))


def labels(dtype: str = "float32", soft: bool = True) -> st.SearchStrategy[float]:
    """0, 1 and, if `soft`, labels between them, those next to 0 and 1 included."""
    hard = st.sampled_from([0.0, 1.0])
    return (
        hard | st.sampled_from(listed_soft_labels(format_named(dtype))) | probabilities(dtype)
        if soft
        else hard
    )
