"""Saves a watched call, and words the command that explains it."""

import ast
import contextlib
import functools
import inspect
import itertools
import os
import shlex
import sysconfig
import threading
from collections.abc import Callable
from pathlib import Path
from typing import Any

from lossprobe.backends.readings import Call, Fault

_RANKS = ("RANK", "SLURM_PROCID", "OMPI_COMM_WORLD_RANK", "PMI_RANK")
_taken, _lock = set[Path](), threading.Lock()


def _as_code(value: Any) -> str | None:
    """None for what is no literal. Only small containers are looked into."""
    plain = value is None or isinstance(value, bool | int | float | str)
    if plain or (
        isinstance(value, tuple | list) and len(value) <= 64 and all(map(_as_code, value))
    ):
        with contextlib.suppress(ValueError, SyntaxError):
            code = repr(float(value) if isinstance(value, float) else value)
            code = {"inf": "1e999", "-inf": "-1e999"}.get(code, code)
            ast.literal_eval(code)
            return code
    return None


def settings_of(call: Call) -> dict[str, str]:
    return {name: code for name, value in call.arguments.items() if (code := _as_code(value))}


def save(fault: Fault, path: Path, rank: int | None) -> Path:
    """Each process of a distributed run, and each watched loss in one, gets a file of its own."""
    from lossprobe.inputs.archives import Context, write_call

    given = (os.environ[name] for name in _RANKS if os.environ.get(name, "").isdigit())
    number = next(given, None) if rank is None else rank
    stem = path.stem + (f".rank{number}" if number is not None else "")
    names = (f"{stem}.{count}" if count > 1 else stem for count in itertools.count(1))
    with _lock:
        path = next(one for name in names if (one := path.with_stem(name)) not in _taken)
        _taken.add(path)
    library: Any = fault.library
    autocast: Any = fault.call.autocast if fault.call.autocast != "float32" else None
    write_call(path, fault.arrays, Context(library, autocast, settings_of(fault.call)))
    return path


def advice(loss: Callable[..., Any], fault: Fault, path: Path) -> str:
    call, shown = fault.call, _shown(path)
    kept = {*fault.arrays, *settings_of(call), "self"}
    lost = [name for name in call.arguments if name not in kept]
    text = f"The call is saved in {shown}" + (f", without {', '.join(lost)}." if lost else ".")
    if words := _candidate(loss, call.arguments.get("self")):
        command = shlex.join(["lossprobe", "explain", *words, "--inputs", shown])
    else:
        command = f"print(lossprobe.explain(loss, inputs={shown!r}))"
    return f"{text} To see which element and which line:\n  {command}"


def _shown(path: Path) -> str:
    return str(path.relative_to(Path.cwd()) if path.is_relative_to(Path.cwd()) else path)


def _candidate(loss: Any, owner: Any) -> list[str] | None:
    """Its name and flags, if a command can make the same loss."""
    settings: dict[str, Any] = {}
    if isinstance(loss, functools.partial) and not loss.args:
        loss, settings = loss.func, loss.keywords
    if inspect.ismethod(loss):
        loss, owner = loss.__func__, loss.__self__
    loss = inspect.unwrap(loss)
    owner = owner if inspect.isroutine(loss) else loss
    named, method = loss, ""
    if owner is not None:
        named, name = type(owner), getattr(loss, "__name__", "forward")
        method = "" if name in ("forward", "__call__") else f".{name}"
        if (built := _built_with(owner)) is None:
            return None
        settings = built | settings
    codes = {name: _as_code(value) for name, value in settings.items()}
    module, name = inspect.getmodule(named), getattr(named, "__qualname__", "<")
    file = Path(getattr(module, "__file__", None) or "")
    if module is None or "<" in name or file.suffix != ".py" or not all(codes.values()):
        return None
    installed = any(file.is_relative_to(sysconfig.get_path(one)) for one in ("purelib", "platlib"))
    flags = [word for key, code in codes.items() for word in ("--arg", f"{key}={code}")]
    flags += ["--extract"] * (module.__name__ == "__main__")
    return [f"{module.__name__ if installed else _shown(file.absolute())}:{name}{method}", *flags]


def _built_with(owner: Any) -> dict[str, Any] | None:
    """The constructor's arguments that are not its defaults, going by attributes of their names."""
    found = {}
    if owner is ...:  # a compiler has kept it back
        return None
    for name, one in inspect.signature(type(owner)).parameters.items():
        if one.kind not in (one.VAR_POSITIONAL, one.VAR_KEYWORD):
            value = getattr(owner, name, one.default)
            if value is one.empty:
                return None
            if value is not one.default and (not _as_code(value) or value != one.default):
                found[name] = value
    return found
