"""Tells an argument's role from its name and its values, and names the axes of a call."""

import itertools
import re
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from lossprobe.backends.capture import is_float
from lossprobe.catalog.signature import CLASSES, ROLES
from lossprobe.scoring.example import Shape
from lossprobe.scoring.floats import Array, Floats

_LOG_SCALE = r"log_?(std|var|sig|scale|ratio|alpha|rate|lam|temp|prec)"
# The first that matches, and that the values allow.
_BY_NAME = (
    ("box", "boxes"),
    ("logit", "logits"),
    (_LOG_SCALE, "real"),
    ("log_?p|lprob|log_?lik|log_?q", "log-probs"),
    ("emb|feat|anchor|^positives?$|^negatives?$|query|^keys?$|^z_?[12ijab]$|proj", "embedding"),
    ("(linear|head|fc)_weight", "real"),
    ("count", "count"),
    ("prob|^[pq]s?$", "probs"),
    (
        "^(var|std|sigma|scale|rate|lam)|_(var|std|sigma|scale|rate)|precision|concentr|weight|temperat",
        "positive",
    ),
    ("^(mean|mu|loc|noise)|_(mean|mu)$|advantage|reward|return|score|^(q_)?values?$", "real"),
)


def role_by_name(name: str) -> str | None:
    return next(
        (role for pattern, role in _BY_NAME if re.search(pattern, name, re.IGNORECASE)), None
    )


def _allows(role: str, values: Floats) -> bool:
    low, high = ROLES[role].range
    fitting = {
        "boxes": values.shape[-1:] == (4,),
        "count": not (values % 1).any(),
        "positive": values.all(),
    }
    return bool(fitting.get(role, True) and ((low <= values) & (values <= high)).all())


def sums_to_one(values: Floats) -> int | None:
    """The axis over which it does: the last, or that of the classes of an image."""
    axes = (axis % values.ndim for axis in (-1, 1)[: 1 + (values.ndim > 2)] if values.ndim)
    fitting = (axis for axis in axes if values.shape[axis] > 1 and values.min() >= 0)
    return next((axis for axis in fitting if np.allclose(values.sum(axis), 1, atol=0.02)), None)


def role_of(name: str, array: Array, others: Sequence[Array]) -> str:
    """`others` are the call's arrays of floats."""
    values, named = array.astype(np.float64), role_by_name(name)
    alike = any(other.shape == array.shape for other in others if other is not array)
    if np.isin(values, (-1, 1)).all() and (values < 0).any() and named is None:
        return "sign"
    if not is_float(array):
        if np.isin(values, (0, 1)).all() and (
            array.dtype == bool or "mask" in name or (alike and array.ndim > 1)
        ):
            return "binary"
        return (
            "count"
            if named == "count" or (alike and array.ndim > 1 and values.min() >= 0)
            else "index"
        )
    if named == "logits" and (values == -np.inf).any():
        return "masked-logits"
    if named == "boxes" and _allows(named, values):
        corners = (values[..., :2] <= values[..., 2:]).all()
        return named if corners else "positive"  # else a centre and a size
    if named not in (None, "probs") and _allows(named or "", values):
        return str(named)
    if sums_to_one(values) is not None and (values.ndim > 1 or (values % 1).any()):
        return "simplex"
    if np.isin(values, (0, 1)).all() and named is None and array is not others[0]:
        return "binary"
    # Round numbers in the first argument too are only an example's, or an image's.
    if _allows("count", values) and values.max() > 1 and not _allows("count", others[0]):
        return "count"
    return next(
        role for role in ("probs", "positive", "log-probs", "real") if _allows(role, values)
    )


def name_axes(
    shapes: Sequence[Shape], classes: tuple[int, int] | None, works: Callable[[list[Shape]], bool]
) -> list[tuple[str, ...]]:
    """Axes of one size, in the same turn in their arrays, share a name if they grow together.

    `classes` is the array and axis of the classes, if any. One that cannot grow keeps its size.
    """
    groups: dict[Any, list[tuple[int, int]]] = {}
    for array, shape in enumerate(shapes):
        for axis, size in enumerate(shape):
            turn = sum(
                earlier == size and (array, at) != classes
                for at, earlier in enumerate(shape[:axis])
            )
            is_class = classes is not None and (axis, shape) == (classes[1], shapes[classes[0]])
            groups.setdefault(CLASSES if is_class else (size, turn), []).append((array, axis))

    def grows(places: list[tuple[int, int]]) -> bool:
        size = shapes[places[0][0]][places[0][1]]
        other = size + 1 if size < 8 else 5
        grown = [
            tuple(other if (array, axis) in places else length for axis, length in enumerate(shape))
            for array, shape in enumerate(shapes)
        ]
        return (size > 1 or places[0][1] == 0) and works(grown)

    free = {key: places for key, places in groups.items() if grows(places)}
    stuck = {key: places for key, places in groups.items() if key not in free}
    for (key, first), (other, second) in itertools.combinations([*stuck.items()], 2):
        sizes = {shapes[array][axis] for array, axis in first + second}
        if key in stuck and other in stuck and len(sizes) == 1 and grows(first + second):
            free[CLASSES if CLASSES in (key, other) else key] = stuck.pop(key) + stuck.pop(other)
    plain = [key for key in sorted(free, key=lambda key: min(free[key])) if key != CLASSES]
    letters = {1: "N", 2: "ND", 3: "NHW", 4: "NKHW"}.get(len(plain), "NKLDHWABEFG")
    names = {CLASSES: CLASSES, **dict(zip(plain, letters, strict=False))}
    named = {place: names[key] for key, places in free.items() for place in places if key in names}
    return [
        tuple(named.get((array, axis), str(size)) for axis, size in enumerate(shape))
        for array, shape in enumerate(shapes)
    ]


def class_axis(arrays: Mapping[str, Array], roles: Mapping[str, str]) -> tuple[int, int] | None:
    """The array and axis that an index points along, or that a simplex sums over."""
    indices = [arrays[name] for name in arrays if roles[name] == "index"]
    for at, (name, array) in enumerate(arrays.items()):
        if roles[name] == "simplex" and (axis := sums_to_one(array.astype(np.float64))) is not None:
            return at, axis
        for index in indices if is_float(array) and roles[name] != "embedding" else ():
            for axis in dict.fromkeys((array.ndim - 1, 1) if array.ndim > 1 else (0,) * array.ndim):
                rest = [size for other, size in enumerate(array.shape) if other != axis]
                labels = index[index != 255] if array.shape[axis] <= 255 else index
                fits = [size for size in rest if size > 1] == [
                    size for size in index.shape if size > 1
                ]
                if fits and labels.max(initial=0) < array.shape[axis]:
                    return at, axis
    return None
