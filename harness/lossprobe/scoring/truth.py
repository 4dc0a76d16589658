"""The exact value at one example, from a built-in reference or a user's."""

import functools
from importlib import import_module

from lossprobe.scoring.example import Example
from lossprobe.scoring.expected import Expected
from lossprobe.scoring.user_reference import UserReference
from lossprobe_references.precision import Exact, Real, context, evaluate


def exact_at(expected: Expected, *inputs: Real, element: int | None = None) -> Exact:
    """For one item. Raises `Undecided` where a user's reference cannot be trusted."""
    if not expected.function.compiled:
        return _user_reference(expected).exact(*inputs)
    module = import_module(f"lossprobe_references.{expected.function.module}")
    params = dict(expected.params) | ({} if element is None else {"element": element})
    exact = evaluate(getattr(module, expected.quantity), *inputs, **params)
    return Exact(exact.value * expected.scale, exact.magnitude * expected.scale)


def exact_of(
    expected: Expected, example: Example, element: int | None = None, reduction: str = "none"
) -> Exact:
    if example.batch is None:
        return exact_at(expected, *example.inputs, element=element)
    mp, divisor = context(), example.batch if reduction == "mean" else 1
    if element is not None:
        own = exact_of(expected, *example.item_with(element))
        return Exact(own.value / divisor, own.magnitude / divisor)
    terms = [count * exact_of(expected, item).value for item, count in example.counts().items()]
    return Exact(mp.fsum(terms) / divisor, mp.fsum(terms, absolute=True) / divisor)


@functools.cache
def _user_reference(expected: Expected) -> UserReference:
    return UserReference(expected)
