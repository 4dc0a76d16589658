"""The exact value of a target at one point, from a built-in reference or a user's."""

import functools
from importlib import import_module

from lossprobe.scoring.expected import Expected
from lossprobe.scoring.tally import Group
from lossprobe.scoring.user_reference import UserReference
from lossprobe_references.precision import Exact, Real, context, evaluate


def exact_at(expected: Expected, x: Real, z: Real) -> Exact:
    """Raises `Undecided` where a user's reference cannot be trusted."""
    if not expected.function.compiled:
        return _user_reference(expected).exact(x, z)
    return _evaluate(expected, *((x, z) if expected.function.labelled else (x,)))


def exact_of_group(expected: Expected, group: Group, reduction: str) -> Exact:
    if group.batch is None:
        element = {} if group.element is None else {"element": group.element}
        return _evaluate(expected, group.xs, group.zs, **element)
    mp, divisor = context(), group.batch if reduction == "mean" else 1
    if group.element is not None:
        item = group.item_of_element(expected.function.batch_width)
        own = (
            exact_of_group(expected, item, "none")
            if expected.function.rows
            else exact_at(expected, item.xs[0], item.zs[0])
        )
        return Exact(own.value / divisor, own.magnitude / divisor)
    terms = [
        count * exact_of_item(expected, item)
        for item, count in group.counts(expected.function.batch_width).items()
    ]
    return Exact(mp.fsum(terms) / divisor, mp.fsum(terms, absolute=True) / divisor)


def exact_of_item(expected: Expected, item: Group) -> Real:
    if expected.function.rows:
        return _evaluate(expected, item.xs, item.zs).value
    return exact_at(expected, item.xs[0], item.zs[0]).value


def _evaluate(expected: Expected, *inputs: Real, **extra: float) -> Exact:
    module = import_module(f"lossprobe_references.{expected.function.module}")
    exact = evaluate(getattr(module, expected.quantity), *inputs, **dict(expected.params), **extra)
    return Exact(exact.value * expected.scale, exact.magnitude * expected.scale)


@functools.cache
def _user_reference(expected: Expected) -> UserReference:
    return UserReference(expected)
