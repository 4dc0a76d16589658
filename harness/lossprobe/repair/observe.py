"""Runs a candidate once, to see which of its functions run and what their names hold."""

import contextlib
import linecache
import sys
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from types import FrameType
from typing import Any

from lossprobe.calling.caller import PATIENCE_SECONDS, Raised
from lossprobe.loading.sources import SHIPPED_LOSSES, is_installed, source_among
from lossprobe.loading.upload import relative, shown
from lossprobe.measure.case import Case
from lossprobe.measure.own.formulas import formulas_for


@dataclass
class Seen:
    """One file, or one cell of a notebook."""

    content: bytes
    name: str
    """For a report."""
    writable_at: str | None
    facts: dict[int, dict[str, float | str]] = field(default_factory=dict)
    """By each function's first line: a name's Python number, or its kind of array."""


@dataclass
class Observation:
    files: dict[str, Seen] = field(default_factory=dict)
    entry: tuple[str, int] | None = None
    """The outermost function that takes arrays of floats and returns one."""
    floats: list[str] = field(default_factory=list)
    """Those parameters of it."""


def _fact(value: object) -> float | str | None:
    if isinstance(value, int | float):
        return float(value)
    dtype = str(getattr(value, "dtype", "")) if hasattr(type(value), "shape") else ""
    return next((kind for kind in ("float", "int", "bool") if kind in dtype), None)


def _facts(names: Mapping[str, object]) -> dict[str, float | str]:
    attributes = getattr(names.get("self"), "__dict__", {})
    named = {**names, **{f"self.{name}": value for name, value in attributes.items()}}
    return {name: fact for name, value in named.items() if (fact := _fact(value)) is not None}


def _seen(path: str) -> Seen | None:
    if Path(path).is_file():
        editable = not (is_installed(path) or path.startswith(SHIPPED_LOSSES))
        return Seen(Path(path).read_bytes(), shown(path), relative(path) if editable else None)
    cell = "".join(linecache.getlines(path))
    return Seen(cell.encode(), shown(path), None) if ".ipynb[" in path and cell else None


def one_call(case: Case) -> list[Any]:
    """The outputs for a mild example, as NumPy arrays. Raises `Raised`."""
    caller = formulas_for(case).caller

    def call() -> list[Any]:
        arrays = caller.arrays_of(case.plain_example(1.0))
        outputs = caller.one_call(*(caller.adapter.to_native(array.copy()) for array in arrays))
        return [caller.to_array(output) for output in outputs]

    return [*caller.guarded(call, PATIENCE_SECONDS)]


@dataclass(frozen=True)
class Observe:
    """A task. The cases are the ways in which one candidate is called."""

    cases: tuple[Case, ...]

    def run(self) -> Observation:
        found, floats = Observation(), list[list[str]]()

        def trace(frame: FrameType, event: str, _: object) -> Any:
            path, line = frame.f_code.co_filename, frame.f_code.co_firstlineno
            if not source_among([(path, line)]) or not (
                seen := found.files.get(path) or _seen(path)
            ):
                return None
            given = _facts(frame.f_locals)
            arrays = [name for name, fact in given.items() if fact == "float" and "." not in name]
            if arrays and frame.f_code.co_name != "<lambda>" and not frame.f_code.co_freevars[1:]:
                found.entry = found.entry or (path, line)

            def on_return(frame: FrameType, event: str, result: object) -> Any:
                if event == "return":
                    names = _facts({**frame.f_globals, **frame.f_locals})
                    found.files.setdefault(path, seen).facts.setdefault(line, names | given)
                    if found.entry == (path, line):
                        floats.append(arrays if _fact(result) == "float" else [])
                return on_return

            frame.f_trace_lines = False
            return on_return

        for case in self.cases:
            formulas_for(case)  # binds the candidate
            if case.convention.library == "jax":
                sys.modules["jax"].clear_caches()  # or a jitted function would not run
            usual = sys.gettrace()
            sys.settrace(trace)
            try:
                with contextlib.suppress(Raised):
                    one_call(case)
            finally:
                sys.settrace(usual)
        found.floats = [name for name in (floats or [[]])[0] if all(name in it for it in floats)]
        return found
