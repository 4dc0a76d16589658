"""Imports a candidate with other text in place of some of its files, which stay as they are."""

import functools
import importlib.util
import linecache
import sys
from importlib.machinery import SourceFileLoader
from pathlib import Path
from types import CodeType

from lossprobe.loading.sources import local_modules

type Overlay = tuple[tuple[str, bytes], ...]
"""The content for each path, or for a notebook's cell."""

contents: dict[str, bytes] = {}


def content_of(path: Path) -> bytes:
    return contents.get(str(path)) or path.read_bytes()


@functools.cache
def _hook_imports() -> None:
    usual = SourceFileLoader.get_code

    def get_code(loader: SourceFileLoader, fullname: str) -> CodeType | None:
        if loader.path in contents:  # and no cached bytecode is read or written
            return compile(contents[loader.path], loader.path, "exec", dont_inherit=True)
        return usual(loader, fullname)

    SourceFileLoader.get_code = get_code  # type: ignore[method-assign, assignment]


def lay(overlay: Overlay, spec: str) -> bool:
    """Whether it differs from the last. Then what may hold the old code is forgotten."""
    if dict(overlay) == contents:
        return False
    _hook_imports()
    paths, named = {*contents, *dict(overlay)}, spec.rpartition(":")[0]
    contents.clear()
    contents.update(overlay)
    for path in paths:
        linecache.cache.pop(path, None)
    for path, content in overlay:
        lines = importlib.util.decode_source(content).splitlines(keepends=True)
        linecache.cache[path] = (len(content), None, lines, path)
    changed = [
        name
        for name, module in list(sys.modules.items())
        if getattr(module, "__dict__", {}).get("__file__") in paths
    ]
    # An installed package that passes the name on lies between the named one and a changed one.
    between = [
        name
        for name in sys.modules
        if f"{name}.".startswith(f"{named}.") and any(it.startswith(f"{name}.") for it in changed)
    ]
    local = [module.__name__ for module in local_modules() if module.__file__.endswith(".py")]  # type: ignore[union-attr]
    for name in {*changed, *between, *local, named} - {"__main__"}:
        sys.modules.pop(name, None)
    return True
