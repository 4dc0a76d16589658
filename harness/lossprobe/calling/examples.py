"""Reads the user's example of an ordinary call."""

import pickle
import re
import zipfile
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from lossprobe.backends import FRAMEWORKS, adapter_for, library_of
from lossprobe.backends.capture import is_float
from lossprobe.calling.caller import PATIENCE_SECONDS
from lossprobe.config.options import Hints
from lossprobe.errors import LossprobeError
from lossprobe.loading import specs
from lossprobe.loading.upload import located
from lossprobe.scoring.floats import Array
from lossprobe.workers.guard import guard

_MOST_ENTRIES = 1 << 26


class Call(NamedTuple):
    arrays: dict[str, Array]
    """By parameter name, in the order of the parameters."""
    extras: dict[str, str]
    """The other arguments, as code."""
    library: str | None
    """That of its arrays, unless they are NumPy's."""


def _load(source: str | bytes, hints: Hints) -> Any:
    if isinstance(source, bytes):
        return pickle.loads(source)
    if ":" in source and not source.lower().endswith(".npz"):
        found, _ = specs.load(source, hints.extract)
        return found() if callable(found) else found
    try:
        with located(source).open("rb") as file:
            archive: Any = np.lib.npyio.NpzFile(file, allow_pickle=False)
            if sum(member.file_size for member in archive.zip.infolist()) > 8 * _MOST_ENTRIES:
                raise ValueError(f"it is over the limit of {8 * _MOST_ENTRIES >> 20} MiB")
            named = {key: archive[key] for key in archive.files}
    except (OSError, ValueError, zipfile.BadZipFile) as error:
        cause = getattr(error, "strerror", None) or error
        raise LossprobeError(f"cannot read --example {source} as a .npz file: {cause}") from None
    return [*named.values()] if all(re.fullmatch(r"arr_\d+", key) for key in named) else named


def read_example(source: str | bytes, hints: Hints, parameters: Sequence[str]) -> Call:
    try:
        given = guard.run(lambda: _load(source, hints), PATIENCE_SECONDS)
    except LossprobeError:
        raise
    except Exception as error:
        raise LossprobeError(f"--example does not load: {specs.describe(error)}") from error
    if not isinstance(given, Mapping):
        given = [*given] if isinstance(given, tuple | list) else [given]
        if parameters and len(given) > len(parameters):
            raise LossprobeError(
                f"--example has {len(given)} arguments, and the loss takes {', '.join(parameters)}"
            )
        given = dict(zip(parameters or (f"x{at}" for at in range(len(given))), given, strict=False))
    elif parameters and (unknown := [str(name) for name in given if name not in parameters]):
        raise LossprobeError(
            f"--example has {', '.join(unknown)}, and the loss takes {', '.join(parameters)}"
        )
    arrays, extras, library = {}, {}, None
    for name in sorted(given, key=lambda name: parameters.index(name) if parameters else 0):
        value = given[name]
        if value is None or isinstance(value, bool | int | float | str):
            extras[name] = repr(value)
            continue
        library = library_of(value) if library_of(value) in FRAMEWORKS else library
        array = np.asarray(adapter_for(library_of(value)).to_numpy(value))
        if not (is_float(array) or array.dtype.kind in "iub") or not array.size:
            raise LossprobeError(f"--example: {name} is empty, or no array of real numbers")
        if is_float(array) and np.isnan(array.astype(np.float64)).any():
            raise LossprobeError(
                f"--example: {name} holds a NaN, and an example is an ordinary call"
            )
        arrays[name] = array
    if not any(map(is_float, arrays.values())):
        raise LossprobeError("--example has no array of floats")
    return Call(arrays, extras, library)
