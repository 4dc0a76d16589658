"""Resolves a candidate's name: a built-in, a library's own loss, an entry point or a spec."""

import difflib
import pickle
from importlib import import_module, metadata
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from lossprobe.calling.convention import Candidate
from lossprobe.catalog.candidates import BUILT_INS, LIBRARY_PACKAGES, is_ours
from lossprobe.catalog.functions import DEFAULT_FUNCTION, Function
from lossprobe.errors import LossprobeError
from lossprobe.loading import specs


class NotOffered(LossprobeError):
    """A built-in name or a library has nothing for this function."""


def entry_points() -> dict[str, metadata.EntryPoint]:
    return {point.name: point for point in metadata.entry_points(group="lossprobe.candidates")}


def is_installed(library: str) -> bool:
    return find_spec(library) is not None


def check_name(name: str) -> None:
    """Refuses, without running any of its code, a candidate that cannot be found."""
    if name in LIBRARY_PACKAGES and not is_installed(name):
        raise LossprobeError(f"{name} is not installed: pip install '{LIBRARY_PACKAGES[name]}'")
    if name.lower().endswith((".py", ".ipynb")):
        raise LossprobeError(f"{name}: name the loss in the file, as in {name}:my_loss")
    if specs.is_file_spec(name) and not Path(name.rpartition(":")[0]).is_file():
        raise LossprobeError(f"there is no file {name.rpartition(':')[0]}")
    if ":" not in name and not is_ours(name) and name not in entry_points():
        known = [*(name for names in BUILT_INS.values() for name in names), *LIBRARY_PACKAGES]
        close = difflib.get_close_matches(name, [*known, *entry_points()], 1)
        advice = f"did you mean {close[0]}?" if close else "`lossprobe list` shows the names"
        raise LossprobeError(f"there is no candidate called {name}; {advice}")


def resolve(candidate: Candidate, function: Function | None) -> tuple[Any, str | None]:
    """The object, and the method to call if it is a class."""
    name = candidate.name
    if candidate.pickled is not None:
        return pickle.loads(candidate.pickled), None
    specs.use_overlay(candidate.overlay, name)
    if ":" in name:
        return specs.load(name, candidate.hints.extract)
    if not is_ours(name):
        point = entry_points()[name]
        return specs.load(f"{point.module}:{point.attr}")
    function = function or DEFAULT_FUNCTION
    if name in LIBRARY_PACKAGES:
        module, attribute = f"libraries.{name}", function.module
    else:
        module, attribute = f"builtin.{function.module}", name.replace("-", "_")
    if name in LIBRARY_PACKAGES or name in BUILT_INS.get(function.name, ()):
        members = vars(import_module(f"lossprobe.catalog.{module}"))
        if attribute in members:
            for method in ("grad", "hess"):  # hand-written, where there is no autodiff
                if f"{attribute}_{method}" in members:
                    setattr(members[attribute], method, members[f"{attribute}_{method}"])
            return members[attribute], None
    raise NotOffered(f"{name} has no {function.name}")
