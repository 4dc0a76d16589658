"""Tells a script, which starts work when it is imported, from a module."""

import ast
import os
import sys
from collections.abc import Iterator, Sequence
from importlib.machinery import ModuleSpec, PathFinder
from pathlib import Path
from typing import Any

from lossprobe.errors import LossprobeError
from lossprobe.loading.effects import top_level
from lossprobe.loading.sources import is_installed

REFUSES_TRAINING = "LOSSPROBE_REFUSES_TRAINING"
"""The environment variable that has a worker call `refuse_training`."""
_TRAINING = ("backward", "fit", "apply_gradients", "apply_updates", "train_step", "parse_args")


def _run_at_import(statements: Sequence[ast.stmt]) -> Iterator[ast.AST]:
    for statement in statements:
        if not (isinstance(statement, ast.If) and "__name__" in ast.unparse(statement.test)):
            yield from top_level(statement)


def does_work(statements: Sequence[ast.stmt]) -> bool:
    """Whether importing it would run a loop, or a call that is made for its effect."""
    return trains(statements) or any(
        isinstance(node, ast.For | ast.While | ast.With)
        or (isinstance(node, ast.Expr) and isinstance(node.value, ast.Call))
        for node in _run_at_import(statements)
    )


def trains(statements: Sequence[ast.stmt]) -> bool:
    """Whether importing it would reach a step of training, through its own definitions too."""
    own = {one.name: one for one in statements if isinstance(one, ast.FunctionDef | ast.ClassDef)}
    nodes = [*_run_at_import(statements)]
    while nodes:
        if isinstance(node := nodes.pop(), ast.Call):
            if getattr(node.func, "attr", None) in _TRAINING:
                return True
            called = own.pop(getattr(node.func, "id", ""), None)
            nodes += ast.walk(called) if isinstance(called, ast.FunctionDef) else ()
    return False


class _Refuser:
    def find_spec(self, name: str, path: Any = None, *_: object) -> ModuleSpec | None:
        top = sys.modules.get(name.partition(".")[0])
        if is_installed(getattr(top, "__file__", None) or ""):
            return None
        origin = getattr(PathFinder.find_spec(name, path), "origin", None) or ""
        own = origin.endswith(".py") and not (is_installed(origin) or name.startswith("lossprobe"))
        if own and trains(ast.parse(Path(origin).read_bytes(), origin).body):
            raise LossprobeError(
                f"it imports {os.path.relpath(origin)}, which starts training when it is "
                'imported; put that under `if __name__ == "__main__":`'
            )
        return None


def refuse_training() -> None:
    """From now on, importing a script that trains is an error."""
    sys.meta_path.insert(0, _Refuser())
