"""The exact value of a target at one point, from a built-in reference or a user's."""

import functools
from collections import Counter
from importlib import import_module

from lossprobe.scoring.tally import Group
from lossprobe.scoring.target import Target
from lossprobe.scoring.user_reference import UserReference
from lossprobe_references.precision import Exact, Real, context, evaluate

# The references keep 128 bits, so a one-sided difference over 2^-60 of the room that the label
# has is good to about 60.
_LABEL_STEP_BITS = 60
# An exact power of two, such as 0.5 * 64, must not drop a binade through that last error.
_LEVERAGE_NUDGE = 1 + 2.0**-40


def exact_at(target: Target, x: float, z: Real) -> Exact:
    """Raises `Undecided` where a user's reference cannot be trusted."""
    if not target.function.compiled:
        return _user_reference(target).exact(x, z)
    return _evaluate(target, *((x, z) if target.function.labelled else (x,)))


def exact_of_group(target: Target, group: Group, reduction: str) -> Exact:
    if group.batch is None:
        element = {} if group.element is None else {"element": group.element}
        return _evaluate(target, group.xs, group.zs, **element)
    mp = context()
    items = group.items(target.function.batch_width)
    repeats, extra = divmod(group.batch, len(items))
    counts: Counter[Group] = Counter()
    for at, item in enumerate(items):
        counts[item] += repeats + (at < extra)
    terms = [count * exact_of_item(target, item) for item, count in counts.items() if count]
    divisor = group.batch if reduction == "mean" else 1
    return Exact(mp.fsum(terms) / divisor, mp.fsum(terms, absolute=True) / divisor)


def exact_of_item(target: Target, item: Group) -> Real:
    if target.function.rows:
        return _evaluate(target, item.xs, item.zs).value
    return exact_at(target, item.xs[0], item.zs[0]).value


def label_leverage(target: Target, x: float, z: float, value: Real) -> Real:
    """|z * df/dz|: how far the rounding of a soft label alone can move the result."""
    mp = context(256)
    step = mp.ldexp(min(z, 1 - z), -_LABEL_STEP_BITS)
    moved = exact_at(target, x, z + step).value
    return abs(z * (moved - value) / step) * _LEVERAGE_NUDGE


def _evaluate(target: Target, *inputs: Real, **extra: float) -> Exact:
    module = import_module(f"lossprobe_references.{target.function.module}")
    return evaluate(getattr(module, target.quantity), *inputs, **dict(target.params), **extra)


@functools.cache
def _user_reference(target: Target) -> UserReference:
    return UserReference(target)
