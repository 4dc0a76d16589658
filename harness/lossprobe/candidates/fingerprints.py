"""A hash of all that decides a candidate's outputs, to tell changed code from the same."""

import contextlib
import hashlib
import inspect
import re
import sys
import sysconfig
from pathlib import Path
from typing import Any

from lossprobe import importing
from lossprobe.candidates.convention import Candidate
from lossprobe.machine import cpu_features
from lossprobe.shipping import located

_INSTALLED = (
    sysconfig.get_path("stdlib"),
    sysconfig.get_path("purelib"),
    sysconfig.get_path("platlib"),
)


def fingerprint(candidate: Candidate, found: Any, reference: str) -> str:
    """Call it in a fresh worker, after the candidate has run: it reads what has been imported."""
    modules = {
        name: vars(each) for name, each in list(sys.modules.items()) if inspect.ismodule(each)
    }
    versions = [
        f"{name} {each['__version__']}"
        for name, each in modules.items()
        if "." not in name and "__version__" in each
    ]
    files = {
        file
        for name, each in modules.items()
        if isinstance(file := each.get("__file__"), str)
        and (
            name.startswith(
                (
                    "lossprobe.candidates.builtin",
                    "lossprobe.candidates.libraries",
                    "lossprobe.fixes",
                )
            )
            or not (name.startswith("lossprobe") or file.startswith(_INSTALLED))
        )
    }
    with contextlib.suppress(TypeError):  # its own file, even if that is installed
        files.add(
            inspect.getfile(
                found if inspect.isroutine(found) or inspect.isclass(found) else type(found)
            )
        )
    for spec in filter(importing.is_file_spec, (candidate.name, reference)):
        files.add(str(located(spec.rpartition(":")[0])))
    with contextlib.suppress(OSError):  # C libraries that it opened
        mapped = re.findall(r"(/.*\.so[.\d]*)$", Path("/proc/self/maps").read_text(), re.MULTILINE)
        files.update(
            each
            for each in mapped
            if not each.startswith((*_INSTALLED, sys.base_prefix, "/usr/lib", "/lib"))
        )
    contents = {
        hashlib.sha256(Path(each).read_bytes()).hexdigest()
        for each in files
        if Path(each).is_file()
    }
    parts = [sys.version, cpu_features(), *sorted(versions), *sorted(contents)]
    return hashlib.sha256("\n".join(parts).encode()).hexdigest()[:16]
