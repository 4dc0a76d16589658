"""Sends a callable to the workers as it is now, with the user's own modules that it reaches."""

import contextlib
import inspect
import io
import marshal
import sys
from collections.abc import Callable, Iterable
from types import CodeType, ModuleType
from typing import Any

from lossprobe.errors import LossprobeError
from lossprobe.loading.sources import local_modules


def pickled(candidate: Callable[..., Any], name: str) -> bytes:
    """By value, so that a worker sees reloads and patches, and needs nothing to be importable."""
    if not callable(candidate):
        raise LossprobeError(f"a candidate is a name or a callable, not {candidate!r}")
    modules = [local for local in local_modules() if sys.modules.get(local.__name__) is local]
    with contextlib.suppress(Exception):
        return _dumps(candidate, modules)
    # Some module holds what only an import can make, such as a C library. The rest still go.
    usable: list[ModuleType] = []
    for module in sorted(modules, key=lambda module: module is not inspect.getmodule(candidate)):
        with contextlib.suppress(Exception):
            _dumps(candidate, [*usable, module])
            usable.append(module)
    try:
        return _dumps(candidate, usable)
    except Exception as error:
        raise LossprobeError(
            f"{name} cannot be sent to a worker ({error}); name it as file.py:name"
        ) from error


def _dumps(candidate: object, by_value: Iterable[ModuleType]) -> bytes:
    import cloudpickle

    class Pickler(cloudpickle.Pickler):  # type: ignore[misc]
        def reducer_override(self, value: object) -> Any:
            """cloudpickle drops a code object's file name, which findings need."""
            if isinstance(value, CodeType):
                return marshal.loads, (marshal.dumps(value),)
            return super().reducer_override(value)

    with contextlib.ExitStack() as registered, io.BytesIO() as stream:
        for module in by_value:
            if module.__name__ not in cloudpickle.list_registry_pickle_by_value():
                cloudpickle.register_pickle_by_value(module)
                registered.callback(cloudpickle.unregister_pickle_by_value, module)
        Pickler(stream).dump(candidate)
        return stream.getvalue()
