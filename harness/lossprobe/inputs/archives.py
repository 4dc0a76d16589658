"""Files of named arrays, opened without unpickling them or reading them whole."""

import io
import math
import shutil
import struct
import tempfile
import zipfile
import zlib
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from importlib.util import find_spec
from pathlib import Path
from typing import Any, BinaryIO, Literal

import msgspec
import numpy as np

from lossprobe.config.files import write_bytes
from lossprobe.errors import LossprobeError
from lossprobe.scoring.floats import Array, dtype_of
from lossprobe_references.formats import FORMATS

TORCH_SUFFIXES = (".pt", ".pth")
_CONTEXT = "lossprobe.json"
_MOST_BYTES = 1 << 38
_MOST_HEADER_BYTES = 1 << 24
_LOCAL_HEADER = struct.Struct("<26xHH")  # of a zip member: the lengths of what precedes its data
_SAFETENSORS_TYPES = {
    "BOOL": "?",
    "BF16": "V2",
    **{f"F{8 * size}": f"<f{size}" for size in (2, 4, 8)},
    **{f"{kind}{8 * size}": f"<{kind.lower()}{size}" for kind in "IU" for size in (1, 2, 4, 8)},
}
_NO_PICKLES = "it is not an array of numbers saved by NumPy, and pickles are never loaded"


class Context(msgspec.Struct, frozen=True):
    """How a saved call was made, beyond its arrays."""

    library: Literal["numpy", "torch", "jax", "tensorflow", "keras", "mlx"] | None = None
    autocast: Literal["float16", "bfloat16"] | None = None
    settings: dict[str, str] = {}
    """The arguments that are no arrays, as code."""


@dataclass(frozen=True)
class Stored:
    """An array in a file, or one field or column of it."""

    path: Path
    offset: int
    dtype: np.dtype[Any]
    shape: tuple[int, ...]
    fortran: bool = False
    part: str | int | None = None

    def open(self) -> Array:
        """Writes to it do not reach the file. NumPy stores bfloat16 as two plain bytes."""
        dtype = dtype_of(FORMATS["bfloat16"]) if self.dtype == np.dtype("V2") else self.dtype
        array = np.asarray(
            np.memmap(self.path, dtype, "c", self.offset, self.shape, "F" if self.fortran else "C")
        )
        if self.part is None:
            return array
        return array[self.part] if isinstance(self.part, str) else array[:, self.part]


@dataclass
class Archive:
    """What a file holds. A lone array has the empty name."""

    name: str
    arrays: dict[str, Stored] = field(default_factory=dict)
    context: Context = field(default_factory=Context)

    def numbers(self, key: str) -> Array:
        """Refuses an array that no loss could take."""
        if not math.prod(self.arrays[key].shape):
            raise LossprobeError(f"{self.name} holds an empty array {key}".strip())
        array = self.arrays[key].open()
        if array.dtype.kind not in "fiub" and array.dtype.name != "bfloat16":
            raise LossprobeError(f"{self.name} holds {array.dtype} data, not real numbers")
        return array


@dataclass(frozen=True)
class OpenArchive:
    """A task, since a `.pt` file needs torch. What cannot be mapped is copied to `scratch`."""

    name: str
    scratch: Path

    def run(self) -> Archive:
        path = Path(self.name)
        try:
            if path.suffix.lower() in TORCH_SUFFIXES:
                return self._of_torch(path)
            if path.suffix.lower() == ".safetensors":
                return Archive(self.name, _safetensors(path))
            if zipfile.is_zipfile(path):
                return self._of_zip(path)
            if path.suffix.lower() == ".npz" and path.is_file():
                raise ValueError("it is not a complete .npz archive")
            whole = _npy(path)
        except (OSError, ValueError, EOFError, zipfile.BadZipFile, zlib.error) as error:
            cause = getattr(error, "strerror", None) or error
            raise LossprobeError(f"cannot read {self.name}: {cause}") from error
        fields = {name: replace(whole, part=name) for name in whole.dtype.names or ()}
        return Archive(self.name, fields or {"": whole})

    def _of_zip(self, path: Path) -> Archive:
        found = Archive(self.name)
        with zipfile.ZipFile(path) as archive, path.open("rb") as file:
            for member in archive.infolist():
                key = member.filename.removesuffix(".npy")
                limit = _MOST_HEADER_BYTES if key == _CONTEXT else _MOST_BYTES
                if member.file_size > limit:
                    raise ValueError(f"{key} is over the limit of {limit >> 20:,} MiB")
                if key == _CONTEXT:
                    found.context = _decoded(archive.read(member), Context)
                elif member.compress_type == zipfile.ZIP_STORED:
                    with archive.open(member) as source:  # reading it checks its checksum
                        while source.read(1 << 22):
                            pass
                    file.seek(member.header_offset)
                    skipped = sum(_LOCAL_HEADER.unpack(file.read(_LOCAL_HEADER.size)))
                    found.arrays[key] = _npy(path, file.tell() + skipped, member.file_size)
                else:
                    with archive.open(member) as source, self._scratch_file() as copy:
                        shutil.copyfileobj(source, copy)
                    found.arrays[key] = _npy(Path(copy.name))
        return found

    def _of_torch(self, path: Path) -> Archive:
        if find_spec("torch") is None:
            raise ValueError("it takes torch, which is not installed")
        from lossprobe.backends.torch.files import read

        arrays, settings = {}, {}
        for key, value in read(path).items():
            if isinstance(value, np.ndarray):
                with self._scratch_file() as copy:
                    np.save(copy, value)
                arrays[key] = _npy(Path(copy.name))
            else:
                settings[key] = repr(value)
        return Archive(self.name, arrays, Context(settings=settings))

    def _scratch_file(self) -> Any:
        return tempfile.NamedTemporaryFile(dir=self.scratch, delete=False)


def _decoded[Kind](text: bytes, kind: type[Kind]) -> Kind:
    try:
        return msgspec.json.decode(text, type=kind)
    except msgspec.MsgspecError as error:
        raise ValueError(f"its header is damaged ({error})") from None


def _npy(path: Path, start: int = 0, size: int | None = None) -> Stored:
    """The .npy data at `start`."""
    with path.open("rb") as file:
        file.seek(start)
        shape, fortran, dtype = _npy_header(file)
        stored = Stored(path, file.tell(), dtype, shape, fortran)
    if dtype.hasobject:
        raise ValueError(_NO_PICKLES)
    return _complete(stored, path.stat().st_size if size is None else start + size)


def _npy_header(file: BinaryIO) -> tuple[tuple[int, ...], bool, np.dtype[Any]]:
    formats = np.lib.format
    try:
        major, _ = formats.read_magic(file)
    except ValueError:
        raise ValueError(_NO_PICKLES if file.tell() else "it is empty") from None
    return (formats.read_array_header_1_0 if major == 1 else formats.read_array_header_2_0)(file)


def _complete(stored: Stored, end: int) -> Stored:
    if (missing := stored.offset + stored.dtype.itemsize * math.prod(stored.shape) - end) > 0:
        raise ValueError(f"it is cut short, by {missing:,} bytes or more")
    return stored


class _Entry(msgspec.Struct):
    dtype: str
    shape: tuple[int, ...]
    data_offsets: tuple[int, int]


def _safetensors(path: Path) -> dict[str, Stored]:
    """Its own library would copy each tensor, and the header says where to map it."""
    end, found = path.stat().st_size, {}
    with path.open("rb") as file:
        length = int.from_bytes(file.read(8), "little")
        if length > min(end - 8, _MOST_HEADER_BYTES):
            raise ValueError("it is cut short, or is no safetensors file")
        header = _decoded(file.read(length), dict[str, msgspec.Raw])
    header.pop("__metadata__", None)
    for key, text in header.items():
        entry = _decoded(bytes(text), _Entry)
        if entry.dtype not in _SAFETENSORS_TYPES:
            raise ValueError(f"{key} is of {entry.dtype}, which is none of the tested formats")
        dtype, (first, last) = np.dtype(_SAFETENSORS_TYPES[entry.dtype]), entry.data_offsets
        if min(first, *entry.shape, 0) or last - first != dtype.itemsize * math.prod(entry.shape):
            raise ValueError(f"its header is damaged: {key} does not fit its shape")
        found[key] = _complete(Stored(path, 8 + length + first, dtype, entry.shape), end)
    return found


def write_call(path: Path, arrays: Mapping[str, Array], context: Context) -> None:
    """Atomically, as a .npz file that NumPy reads too."""
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w") as archive:
        for key, array in arrays.items():
            with archive.open(f"{key}.npy", "w", force_zip64=True) as member:
                np.lib.format.write_array(member, array, allow_pickle=False)
        archive.writestr(_CONTEXT, msgspec.json.encode(context))
    write_bytes(path, content.getvalue())
