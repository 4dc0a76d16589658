"""Opens an `--inputs` file without unpickling it or reading it whole."""

import re
import shutil
import tempfile
import zipfile
import zlib
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from lossprobe.catalog.functions import Function
from lossprobe.config.values import MOST_ITEMS
from lossprobe.errors import LossprobeError
from lossprobe.scoring.floats import Array
from lossprobe_references.formats import FORMATS

# Names that can only mean the loss's own arguments, and then names that features may have too.
_INPUT_NAMES = (
    "logits?|probs?|probabilities|(y_)?(pred|hat|score)s?|predictions",
    "x|p|inputs|arr_0",
)
_LABEL_NAMES = "labels?|targets?|y_true", "z|y|t|arr_1"
_SAMPLE = 4096  # entries, to tell what an array holds
_MOST_BYTES = 1 << 38


@dataclass(frozen=True)
class Stored:
    """An array in a .npy file, or one field or column of it."""

    path: Path
    part: str | int | None = None

    def open(self) -> Array:
        array: Array = np.load(self.path, mmap_mode="r", allow_pickle=False)
        if self.part is None:
            return array
        return array[self.part] if isinstance(self.part, str) else array[:, self.part]


class InputFile:
    def __init__(self, name: str, scratch: Path) -> None:
        self.name, self._keys = name, list[str]()
        try:
            self._inputs, self._labels = self._find(Path(name), scratch)
            arrays = [
                stored.open() for stored in (self._inputs, self._labels) if stored is not None
            ]
        except (OSError, ValueError, EOFError, zipfile.BadZipFile, zlib.error) as error:
            cause = getattr(error, "strerror", None) or error
            if "pickle" in str(cause) or "Python objects" in str(cause):
                cause = "it is not an array of numbers saved by NumPy, and pickles are never loaded"
            raise LossprobeError(f"cannot read {name}: {cause}") from error
        for array in arrays:
            if array.dtype.kind not in "fiub":
                raise LossprobeError(
                    f"{name} holds {array.dtype} data, not real numbers; save bfloat16 as float32"
                )
            if not array.size:
                raise LossprobeError(f"{name} holds an empty array")
        dtype = arrays[0].dtype.name
        self.dtypes = (dtype,) if dtype in FORMATS else None

    def _find(self, path: Path, scratch: Path) -> tuple[Stored, Stored | None]:
        if not zipfile.is_zipfile(path):
            if path.suffix.lower() == ".npz" and path.is_file():
                raise ValueError("it is not a complete .npz archive")
            fields = np.load(path, mmap_mode="r", allow_pickle=False).dtype.names
            if not fields:
                return Stored(path), None
            first, second = self._choose(list(fields))
            return Stored(path, first), Stored(path, second) if second else None
        with zipfile.ZipFile(path) as archive:
            members = {
                member.filename.removesuffix(".npy"): member for member in archive.infolist()
            }

            def unpack(key: str) -> Stored:
                """An archive cannot be mapped, so its arrays are copied out."""
                if members[key].file_size > _MOST_BYTES:
                    raise ValueError(f"{key} is over the limit of {_MOST_BYTES >> 30} GiB")
                with (
                    archive.open(members[key]) as source,
                    tempfile.NamedTemporaryFile(dir=scratch, delete=False) as copy,
                ):
                    shutil.copyfileobj(source, copy)
                return Stored(Path(copy.name))

            first, second = self._choose(list(members))
            return unpack(first), unpack(second) if second else None

    def _choose(self, keys: list[str]) -> tuple[str, str | None]:
        def matching(pattern: str) -> list[str]:
            return [key for key in keys if re.fullmatch(pattern, key, re.IGNORECASE)]

        inputs = matching(_INPUT_NAMES[0]) or matching(_INPUT_NAMES[1]) * (len(keys) == 2)
        labels = matching(_LABEL_NAMES[0]) or matching(_LABEL_NAMES[1])
        if len(keys) == 1 and not labels:
            self._keys = keys
            return keys[0], None
        self._keys = inputs + labels
        if not len(inputs) == len(labels) == 1:
            raise LossprobeError(
                f"{self.name} holds {', '.join(keys) or 'nothing'}, and it is not clear which "
                "the loss takes: name the arrays logits and labels, one of each"
            )
        return self._keys[0], self._keys[1]

    def describe(self, function: Function) -> str:
        inputs, labels, *_ = self.arrange(function)
        names = self._keys or ["its array"]
        if inputs.part == 0:
            names = ["column 0", "column 1"]
        taken = f"{names[0]} as {'probabilities' if function.of_probabilities else 'logits'}"
        return f"from {self.name}: {taken}" + (f", {names[1]} as labels" if labels else "")

    def _check_roles(self, function: Function) -> None:
        """Refuses arrays whose names or values say that they are not what they would be used as."""
        name, wanted = "".join(self._keys[:1]).lower(), function.of_probabilities
        if function.compiled and name.startswith("logit" if wanted else "prob"):
            takes = "probabilities" if wanted else "logits"
            raise LossprobeError(
                f"{self.name} holds {self._keys[0]}, but {function.name} takes {takes}"
            )
        if name == "arr_0" and self._labels is not None:
            first, second = (
                stored.open().flat[:_SAMPLE] for stored in (self._inputs, self._labels)
            )
            if np.isin(first, (0, 1)).all() and (second % 1).any():
                raise LossprobeError(
                    f"{self.name} seems to hold the labels first: name the arrays logits and labels"
                )

    def arrange(self, function: Function) -> tuple[Stored, Stored | None, int, int]:
        """The inputs, the labels, the number of elements or rows, and the entries in each."""
        inputs, labels = self._inputs, self._labels if function.labelled else None
        shape = inputs.open().shape
        self._check_roles(function)
        if (
            function.labelled
            and not function.rows
            and labels is None
            and len(shape) == 2 == shape[1]
        ):
            pairs = inputs.open()[:_SAMPLE].astype(float)
            if len(pairs) > 1 and np.allclose(pairs.sum(axis=1), 1, atol=0.01):
                raise LossprobeError(
                    f"{self.name} seems to hold the probabilities of two classes, and no labels: "
                    "save a .npz with arrays probs and labels"
                )
            return Stored(inputs.path, 0), Stored(inputs.path, 1), shape[0], 1
        if function.rows and (labels is None or len(shape) < 2 or not 2 <= shape[-1] <= MOST_ITEMS):
            raise LossprobeError(
                f"{self.name}: {function.name} needs logits of shape (rows, classes), with 2 to "
                f"{MOST_ITEMS:,} classes, and labels"
            )
        if labels is not None:
            given = labels.open().shape
            fitting = [shape, shape[:-1]] if function.rows else [shape]
            if _squeezed(given) not in map(_squeezed, fitting):
                raise LossprobeError(f"{self.name}: logits have shape {shape}, but labels {given}")
        width = shape[-1] if function.rows else 1
        return inputs, labels, inputs.open().size // width, width


def _squeezed(shape: tuple[int, ...]) -> list[int]:
    return [size for size in shape if size != 1]
