"""The exact value of a target at one point, from a built-in reference or a user's."""

import functools
from importlib import import_module

from lossprobe.scoring.tally import Group
from lossprobe.scoring.target import Target
from lossprobe.scoring.user_reference import UserReference
from lossprobe_references.precision import Exact, Real, context, evaluate


def exact_at(target: Target, x: Real, z: Real) -> Exact:
    """Raises `Undecided` where a user's reference cannot be trusted."""
    if not target.function.compiled:
        return _user_reference(target).exact(x, z)
    return _evaluate(target, *((x, z) if target.function.labelled else (x,)))


def exact_of_group(target: Target, group: Group, reduction: str) -> Exact:
    if group.batch is None:
        element = {} if group.element is None else {"element": group.element}
        return _evaluate(target, group.xs, group.zs, **element)
    mp, divisor = context(), group.batch if reduction == "mean" else 1
    if group.element is not None:
        item = group.item_of_element(target.function.batch_width)
        own = (
            exact_of_group(target, item, "none")
            if target.function.rows
            else exact_at(target, item.xs[0], item.zs[0])
        )
        return Exact(own.value / divisor, own.magnitude / divisor)
    terms = [
        count * exact_of_item(target, item)
        for item, count in group.counts(target.function.batch_width).items()
    ]
    return Exact(mp.fsum(terms) / divisor, mp.fsum(terms, absolute=True) / divisor)


def exact_of_item(target: Target, item: Group) -> Real:
    if target.function.rows:
        return _evaluate(target, item.xs, item.zs).value
    return exact_at(target, item.xs[0], item.zs[0]).value


def _evaluate(target: Target, *inputs: Real, **extra: float) -> Exact:
    module = import_module(f"lossprobe_references.{target.function.module}")
    exact = evaluate(getattr(module, target.quantity), *inputs, **dict(target.params), **extra)
    return Exact(exact.value * target.scale, exact.magnitude * target.scale)


@functools.cache
def _user_reference(target: Target) -> UserReference:
    return UserReference(target)
