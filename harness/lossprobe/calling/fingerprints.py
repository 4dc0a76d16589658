"""A hash of all that decides a candidate's outputs, to tell changed code from the same."""

import contextlib
import functools
import hashlib
import inspect
import os
import re
import sys
import traceback
from pathlib import Path
from typing import Any

from lossprobe.calling.convention import Candidate
from lossprobe.loading import specs
from lossprobe.loading.sources import SHIPPED_LOSSES, is_installed, source_among
from lossprobe.loading.upload import located
from lossprobe.workers.machine import cpu_features

_opened: set[str] = set()


def fingerprint(candidate: Candidate, found: Any, reference: str) -> str:
    """Call it in a fresh worker, after the candidate has run: it reads what has been imported."""
    modules = {
        name: vars(module) for name, module in list(sys.modules.items()) if inspect.ismodule(module)
    }
    versions = [
        f"{name} {names['__version__']}"
        for name, names in modules.items()
        if "." not in name and "__version__" in names
    ]
    files = {
        file
        for name, names in modules.items()
        if isinstance(file := names.get("__file__"), str)
        and (
            file.startswith(SHIPPED_LOSSES)
            or not (name.startswith("lossprobe") or is_installed(file))
        )
    }
    with contextlib.suppress(TypeError):  # its own file, even if that is installed
        files.add(
            inspect.getfile(
                found if inspect.isroutine(found) or inspect.isclass(found) else type(found)
            )
        )
    for spec in filter(specs.is_file_spec, (candidate.name, reference)):
        files.add(str(located(spec.rpartition(":")[0])))
    with contextlib.suppress(OSError):  # C libraries that it opened
        mapped = re.findall(r"(/.*\.so[.\d]*)$", Path("/proc/self/maps").read_text(), re.MULTILINE)
        files.update(
            file
            for file in mapped
            if not (is_installed(file) or file.startswith((sys.base_prefix, "/usr/lib", "/lib")))
        )
    sources = [Path(file).read_bytes() for file in files if Path(file).is_file()]
    contents = {hashlib.sha256(source).hexdigest() for source in sources}
    for opened in filter(_is_data, list(_opened - files)):
        with contextlib.suppress(OSError), Path(opened).open("rb") as data:
            contents.add(hashlib.file_digest(data, "sha256").hexdigest())
    quoted = {name for source in sources for name in re.findall(rb"""['"](\w\w+)['"]""", source)}
    variables = [f"{name!r}={value!r}" for name, value in os.environb.items() if name in quoted]
    parts = [sys.version, cpu_features(), *sorted(versions), *sorted(contents), *sorted(variables)]
    return hashlib.sha256("\n".join(parts).encode()).hexdigest()[:16]


@functools.cache
def note_opened_files() -> None:
    """From now on, so that the data that a candidate reads count as part of it."""

    def note(event: str, arguments: tuple[Any, ...]) -> None:
        if event == "open" and isinstance(arguments[0], str | os.PathLike):
            reads = arguments[2] & os.O_ACCMODE == os.O_RDONLY
            frames = (
                (frame.f_code.co_filename, line) for frame, line in traceback.walk_stack(None)
            )
            if reads and not is_installed(str(arguments[0])) and source_among(frames):
                _opened.add(os.path.abspath(arguments[0]))  # noqa: PTH100

    sys.addaudithook(note)


def _is_data(file: str) -> bool:
    volatile = file.startswith(("/proc/", "/sys/", "/dev/")) or file.endswith(
        (".pyc", ".nbi", ".nbc")
    )
    return not volatile and Path(file).is_file()
