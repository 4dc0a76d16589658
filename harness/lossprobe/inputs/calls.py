"""An `--inputs` file as one whole call: which array goes to which argument."""

import ast
import contextlib
import math
import re
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from lossprobe.backends.capture import is_float
from lossprobe.errors import LossprobeError
from lossprobe.inputs.archives import Archive
from lossprobe.inputs.files import by_meaning
from lossprobe.scoring.floats import Array

_EXAMPLE_ENTRIES = 1 << 14
_MOST_ENTRIES = 1 << 30  # the candidate is called on all of them at once


class FileCall(NamedTuple):
    """The arguments of the call that a file holds."""

    archive: Archive
    keys: dict[str, str]
    """For each parameter that gets an array, that array's name in the file."""
    settings: dict[str, Any]

    def open(self) -> dict[str, Array]:
        return {name: self.archive.numbers(key) for name, key in self.keys.items()}

    def describe(self) -> str:
        taken = [
            f"{self.keys[name] or 'its array'} ({array.dtype.name}, "
            f"{'x'.join(map(str, array.shape)) or 'a scalar'})"
            + f" as {name}"
            * (name != self.keys[name])
            for name, array in self.open().items()
        ]
        taken += [f"{name}={value!r}" for name, value in self.settings.items()]
        held = (*self.archive.arrays, *self.archive.context.settings)
        unused = [key for key in held if key not in (*self.keys.values(), *self.settings)]
        return f"from {self.archive.name}: {', '.join(taken)}" + (
            f"; not used: {', '.join(unused)}" if unused else ""
        )


def file_call(archive: Archive, parameters: Sequence[str], required: Sequence[str]) -> FileCall:
    """By name; then what is left by meaning, as `logits` for `input`; unnamed arrays in order."""
    settings, keys = dict[str, Any](), [*archive.arrays]
    for name, code in archive.context.settings.items():
        with contextlib.suppress(ValueError, SyntaxError):
            settings[name] = ast.literal_eval(code)
    if archive.context.library is None and any(one.shape for one in archive.arrays.values()):
        # NumPy saves `gamma=2` as an array with no axes.
        scalars = [key for key in keys if not archive.arrays[key].shape and key in parameters]
        settings |= {key: archive.arrays[key].open().item() for key in scalars}
        keys = [key for key in keys if key not in scalars]
    settings = {name: value for name, value in settings.items() if name in parameters}
    chosen = {key: key for key in keys if key in parameters or not parameters}
    missing = [name for name in required if name not in (*chosen, *settings)]
    left = [key for key in keys if key not in chosen]
    if all(re.fullmatch(r"(arr_\d+)?", key) for key in left) and len(missing) != 2:
        chosen |= dict(
            zip(missing if len(left) <= len(missing) else parameters, left, strict=False)
        )
    else:
        chosen |= _matched(missing, left, first=not chosen)
    if unfilled := [name for name in missing if name not in chosen]:
        raise LossprobeError(
            f"{archive.name} holds {', '.join(keys) or 'one array' * len(keys) or 'nothing'}, and "
            f"it is not clear what to pass as {', '.join(unfilled)}: name the arrays as the "
            f"loss's parameters, {', '.join(required)}"
        )
    order = sorted(chosen, key=lambda name: parameters.index(name) if parameters else 0)
    call = FileCall(archive, {name: chosen[name] for name in order}, settings)
    arrays = call.open().values()
    if not any(map(is_float, arrays)):
        raise LossprobeError(f"{archive.name} holds no array of floats for the loss")
    if sum(array.size for array in arrays) > _MOST_ENTRIES:
        raise LossprobeError(
            f"{archive.name} is over the limit of {_MOST_ENTRIES:,} entries a call"
        )
    return call


def _matched(parameters: list[str], keys: list[str], first: bool) -> dict[str, str]:
    """With `first`, the predictions have no parameter yet."""
    masks = [[name for name in names if "mask" in name] for names in (parameters, keys)]
    parameters, keys = (
        [name for name in names if "mask" not in name] for names in (parameters, keys)
    )
    (inputs, labels), (takes_inputs, takes_labels) = by_meaning(keys), by_meaning(parameters)
    if len(parameters) == 2 or first:
        takes_inputs = takes_inputs or [name for name in parameters if name not in takes_labels][:1]
    if len(parameters) == 2:
        takes_labels = takes_labels or [name for name in parameters if name not in takes_inputs]
    pairs = masks, (takes_inputs, inputs), (takes_labels, labels)
    return {names[0]: found[0] for names, found in pairs if len(names) == len(found) == 1}


def refuse_nan(call: FileCall) -> None:
    for name, array in call.open().items():
        if is_float(array) and np.isnan(array.max()):
            places = np.isnan(array)
            index = ",".join(map(str, np.unravel_index(places.argmax(), array.shape)))
            raise LossprobeError(
                f"{call.archive.name}: {call.keys[name] or name}[{index}] is NaN "
                f"({places.sum():,} of {array.size:,} entries are). The loss was handed it, "
                "so the fault lies before the loss"
            )


def example_of(arrays: dict[str, Array]) -> dict[str, Array]:
    """A few items of a call, with each array's extremes, from which to tell roles and axes."""
    largest = max(arrays.values(), key=lambda array: array.size)
    taken = {size for array in arrays.values() for size in array.shape}
    longest_first = sorted(range(1, largest.ndim), key=lambda axis: -largest.shape[axis])
    for axis in [0, *longest_first][: largest.ndim]:
        if max(array.size for array in arrays.values()) <= _EXAMPLE_ENTRIES:
            break
        places = {}
        for name, array in arrays.items():
            at = axis if axis < 2 else axis + array.ndim - largest.ndim
            if 0 <= at < array.ndim and array.shape[at] == largest.shape[axis]:
                places[name] = at
        length = next(size for size in range(3, 99) if size not in taken)
        # The last axis, and one that the labels lack, may be that of the classes.
        shared = len(places) >= min(len(arrays), 2) and (axis < largest.ndim - 1 or not axis)
        if shared and largest.shape[axis] > length:
            kept = _extremes([(arrays[name], at) for name, at in places.items()], length)
            arrays = arrays | {name: arrays[name].take(kept, at) for name, at in places.items()}
            taken.add(length)
    return {name: np.array(array, array.dtype.newbyteorder("=")) for name, array in arrays.items()}


def _extremes(arrays: list[tuple[Array, int]], count: int) -> list[int]:
    """That many indices along an axis: first where the arrays are least and greatest."""
    found = [
        int(find(array)) // math.prod(array.shape[at + 1 :]) % array.shape[at]
        for find in (np.argmin, np.argmax)
        for array, at in arrays
    ]
    return sorted([*dict.fromkeys((*found, *range(count)))][:count])
