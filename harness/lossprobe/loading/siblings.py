"""Keeps a file beside a candidate, such as `statistics.py`, from hiding a module that we need.

The candidate's folder comes first on the path, as it would for a script. For the names below,
everything else still gets the real module, and the candidate's own files get their sibling.
"""

import builtins
import sys
from collections.abc import Sequence
from importlib.machinery import ModuleSpec, PathFinder
from importlib.util import module_from_spec
from pathlib import Path
from typing import Any

_LIBRARIES = {
    *("cloudpickle", "hypothesis", "llvmlite", "ml_dtypes", "mpmath", "msgspec", "numba", "numpy"),
    *("cffi", "colorama", "coverage", "gmpy2", "scipy", "sortedcontainers", "yaml"),
    *("jax", "keras", "mlx", "tensorflow", "torch"),
}
_STANDARD = sys.stdlib_module_names - set(sys.builtin_module_names)


class _Installed:
    """Finds the hidden names on the rest of the path."""

    def __init__(self, names: set[str], folders: Sequence[Path]) -> None:
        self._names, self._folders = names, set(map(str, folders))

    def find_spec(self, name: str, *_: object) -> ModuleSpec | None:
        if name not in self._names:
            return None
        return PathFinder.find_spec(
            name, [folder for folder in sys.path if folder not in self._folders]
        )


def keep_siblings_apart(folders: Sequence[Path], file: Path) -> set[str]:
    """Returns the names at stake. A script has one folder; a package's root comes first."""
    names = {
        name
        for name in _STANDARD | _LIBRARIES
        for folder in folders
        if (folder / f"{name}.py").is_file() or (folder / name / "__init__.py").is_file()
    }
    if names:
        sys.meta_path.insert(0, _Installed(names, folders))
    if len(folders) == 1 and (own := (names & _STANDARD) - {file.stem}):
        _redirect(own, folders[0])
    return names


def _redirect(names: set[str], folder: Path) -> None:
    """Imports them, for the files in `folder`, as members of a package of our making."""
    spec = ModuleSpec(f"_lossprobe_siblings_{len(sys.modules)}", None, is_package=True)
    spec.submodule_search_locations = [str(folder)]
    sys.modules[spec.name] = module_from_spec(spec)
    usual = builtins.__import__

    def redirecting(
        name: str, globals: Any = None, locals: Any = None, fromlist: Any = (), level: int = 0
    ) -> Any:
        top = name.partition(".")[0]
        importer = Path((globals or {}).get("__file__") or "") if top in names else None
        if level or importer is None or importer.parent != folder or importer.stem == top:
            return usual(name, globals, locals, fromlist, level)
        found = usual(f"{spec.name}.{name}", None, None, fromlist)
        return found if fromlist else getattr(found, top)

    builtins.__import__ = redirecting
