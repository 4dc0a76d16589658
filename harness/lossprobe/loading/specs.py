"""Finds the object behind `file.py:name`, `notebook.ipynb:name` or `package.module:name`."""

import ast
import functools
import importlib
import importlib.util
import sys
import traceback
from pathlib import Path
from types import ModuleType
from typing import Any

from lossprobe.errors import LossprobeError
from lossprobe.loading import overlay
from lossprobe.loading.cells import notebook_cells, script_cells
from lossprobe.loading.definitions import definitions_for
from lossprobe.loading.siblings import keep_siblings_apart
from lossprobe.loading.sources import source_among
from lossprobe.loading.upload import located


def is_file_spec(spec: str) -> bool:
    return spec.rpartition(":")[0].lower().endswith((".py", ".ipynb"))


def load(spec: str, extract: bool = False) -> tuple[Any, str | None]:
    """The object, and the method after it if the spec is `file.py:Class.method`."""
    where, _, name = spec.rpartition(":")
    if not where or not name:
        raise LossprobeError(f"{spec}: write file.py:name or package.module:name")
    first, *attributes = name.split(".")
    try:
        if is_file_spec(spec):
            found = _load_file(located(where), first, extract)
        else:
            sys.path.append(str(Path.cwd()))
            found = importlib.import_module(where)
    except LossprobeError:
        raise
    except BaseException as error:
        hint = ""
        if where.endswith(".py") and not extract and not isinstance(error, SyntaxError):
            hint = f"; --extract runs only {first} and what it needs"
        raise LossprobeError(f"{where} does not load: {describe(error)}{hint}") from error
    for attribute in (first, *attributes):
        if not hasattr(found, attribute):
            known = [key for key in dir(found) if key[0] != "_" and callable(getattr(found, key))]
            raise LossprobeError(
                f"{where} has no {name}; it has {', '.join(known[:20]) or 'nothing'}"
            )
        if isinstance(found, type):
            return found, attribute
        found = getattr(found, attribute)
    return found, None


def forget_files() -> None:
    _load_file.cache_clear()


def use_overlay(files: overlay.Overlay, spec: str) -> None:
    if overlay.lay(files, spec):
        forget_files()


def describe(error: BaseException, with_line: bool = False) -> str:
    """An exception in one line, and if asked the last line outside any library that it came by."""
    text = " ".join(f"{type(error).__name__}: {error}".split())[:300].removesuffix(":")
    frames = (
        [(frame.f_code.co_filename, line) for frame, line in traceback.walk_tb(error.__traceback__)]
        if with_line
        else []
    )
    source = source_among(reversed(frames))
    return f"{text} ({Path(source[0]).name}:{source[1]})" if source else text


@functools.cache
def _load_file(path: Path, name: str, extract: bool) -> ModuleType:
    if not path.is_file():
        raise LossprobeError(f"there is no file {path}")
    root, package = package_of(path)
    # The file's own folder comes first, as it would if the file were run as a script.
    sys.path[:0] = [str(path.parent), str(root)] if package else [str(root)]
    sys.path.append(str(Path.cwd()))
    hidden = keep_siblings_apart([root, path.parent][: 1 + bool(package)], path)
    is_notebook = path.suffix.lower() == ".ipynb"
    parts = [*package, path.stem] if path.stem != "__init__" else package
    importable = all(part.isidentifier() for part in parts) and not (extract or is_notebook)
    if importable and package:
        sys.path.append(sys.path.pop(0))  # or a sibling could hide the package itself
        module = importlib.import_module(".".join(parts))
        if Path(module.__file__ or "").resolve() != path:
            raise LossprobeError(f"the name of package {package[0]} is taken by {module.__file__}")
        return module

    taken = not importable or path.stem in sys.modules or path.stem in hidden
    module = ModuleType(f"_lossprobe_{len(sys.modules)}" if taken else path.stem)
    module.__file__, module.__package__ = str(path), ".".join(package)
    sys.modules[module.__name__] = module
    cells = notebook_cells(path) if is_notebook else script_cells(path)
    if extract or is_notebook:
        cells = definitions_for(name, cells)
    for label, statements in cells:
        exec(compile(ast.Module(statements, []), label, "exec"), module.__dict__)
    return module


def package_of(path: Path) -> tuple[Path, list[str]]:
    """The folder to import from, and the packages between it and the file."""
    depth = 0
    if path.suffix == ".py":  # relative imports also work in folders without an __init__.py
        statements = script_cells(path)[0][1]
        imports = [node for top in statements for node in ast.walk(top)]
        depth = max((node.level for node in imports if isinstance(node, ast.ImportFrom)), default=0)
    root, package = path.parent, list[str]()
    while root != root.parent and (len(package) < depth or (root / "__init__.py").is_file()):
        root, package = root.parent, [root.name, *package]
    return root, package
