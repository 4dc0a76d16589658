"""The callable that stands in for a watched loss."""

import functools
import inspect
import os
import sys
import types
from collections.abc import Callable
from importlib import import_module
from pathlib import Path
from typing import Any, overload

from lossprobe.backends import require_supported
from lossprobe.backends.readings import Call
from lossprobe.errors import LossprobeError
from lossprobe.watcher.watcher import Watcher
from lossprobe.workers.guard import guard

type Loss = Callable[..., Any]
type Place = str | os.PathLike[str]

_LIBRARIES = ("torch", "jax")


@overload
def watch(loss: Loss, save: Place = "call.npz") -> Watched: ...
@overload
def watch(*, save: Place = "call.npz") -> Callable[[Loss], Watched]: ...
def watch(loss: Loss | None = None, save: Place = "call.npz") -> Any:
    """Wraps a torch or JAX loss, and saves the first call that gives a NaN or an infinity.

    It is also a decorator, with or without `save`. A torch module is changed in place and returned,
    so that its weights keep their names. The result's `watcher` has the ranges and the margin.
    """
    if not isinstance(save, str | os.PathLike) or Path(save).suffix != ".npz":
        raise LossprobeError(f"save must be the path of a .npz file, not {save!r}")
    if loss is None:
        return functools.partial(watch, save=save)
    if not callable(loss) or isinstance(loss, type):
        raise LossprobeError(f"watch takes a function or a module that is built, not {loss!r}")
    if guard.is_in_worker:  # where lossprobe checks the loss, and feeds it NaN on purpose
        return loss
    if "torch" in sys.modules and isinstance(loss, sys.modules["torch"].nn.Module):
        module: Any = loss
        module.forward = Watched(module.forward, save)
        module.watcher = module.forward.watcher
        return module
    return Watched(loss, save)


class Watched:
    """A loss that gives what it always gave, and tells its `watcher`."""

    def __init__(self, loss: Loss, save: Place) -> None:
        functools.update_wrapper(self, loss, updated=())
        self.watcher, self._save = Watcher(loss, Path(save), self), save
        self._names = _positional_names(loss)
        self._load_backends()

    def _load_backends(self) -> None:
        """Ahead of the first call if it can be, since a compiler cannot trace an import."""
        imported = [library for library in _LIBRARIES if library in sys.modules]
        for library in imported:
            require_supported(library)
        self.watcher.attach([import_module(f"lossprobe.backends.{one}.watch") for one in imported])

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        if not self.watcher.backends:
            self._load_backends()
        names = [
            self._names[at] if at < len(self._names) else f"arr_{at}" for at in range(len(args))
        ]
        call = Call({**dict(zip(names, args, strict=True)), **kwargs}, len(args))
        if len(call.arguments) == len(args) + len(kwargs):  # or the loss has an error to raise
            for backend in self.watcher.backends:
                if backend.takes(call):
                    return backend.watched(self.watcher, call)
            self.watcher.give_up("none of its arguments is a torch or JAX array")
        return self.watcher.loss(*args, **kwargs)

    def __get__(self, instance: Any, owner: Any = None) -> Any:
        return self if instance is None else types.MethodType(self, instance)

    def __reduce__(self) -> Any:
        """A copy watches afresh. One that a decorator made is found by its name."""
        home, name = inspect.getmodule(self.watcher.loss), getattr(self, "__qualname__", "")
        if getattr(home, name, None) is self and getattr(home, "__name__", "") != "__main__":
            return name
        return watch, (self.watcher.loss, self._save)


def _positional_names(loss: Loss) -> list[str]:
    try:
        parameters = inspect.signature(loss).parameters.values()
    except TypeError, ValueError:
        return []
    return [one.name for one in parameters if one.kind < one.VAR_POSITIONAL]
