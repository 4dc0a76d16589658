"""The files that a scan reads. Nothing here imports or runs them."""

import os
import re
import sys
from collections.abc import Iterator, Sequence
from importlib.machinery import PathFinder
from pathlib import Path
from typing import NamedTuple

from pathspec import GitIgnoreSpec

from lossprobe.errors import LossprobeError

MOST_FILES = 100_000
_SUFFIXES = (".py", ".ipynb")
_LEFT_OUT_FOLDERS = re.compile(r"\..*|tests?|testing|__pycache__|(site|dist)-packages|node_modules")
_LEFT_OUT_FILES = re.compile(r"test_.*|.*_test\.py|conftest\.py|setup\.py")
_ENVIRONMENT_MARKS = ("pyvenv.cfg", "conda-meta")


class File(NamedTuple):
    path: Path
    module: str = ""
    """The name to import it by, in an installed package."""

    @property
    def where(self) -> str:
        """As in a candidate's name."""
        return self.module or os.path.relpath(self.path)


def files_of(target: str) -> list[File]:
    """Of a file, a folder, or a module or package by its dotted name."""
    path, module = Path(target), ""
    if not path.exists():
        path, module = module_path(target), target
    if path.is_file():
        if path.suffix not in _SUFFIXES:
            raise LossprobeError(f"{target} is no .py file and no notebook")
        return [File(path, module)]
    found = []
    for file in _walk(path, [] if module else _ignored_above(path.resolve())):
        parts = [module, *file.relative_to(path).with_suffix("").parts]
        if not module or file.suffix == ".py":
            found.append(File(file, module and ".".join(parts).removesuffix(".__init__")))
        if len(found) > MOST_FILES:
            raise LossprobeError(f"{target} has over {MOST_FILES:,} Python files; scan a part")
    return found


def module_path(name: str) -> Path:
    """Its file, or a package's folder. `find_spec` would run the packages above it."""
    folders: Sequence[str] | None = [*sys.path, str(Path.cwd())]
    parts = name.split(".")
    for part in parts:
        spec = PathFinder.find_spec(part, folders) if folders and part.isidentifier() else None
        if spec is None:
            raise LossprobeError(f"{name} is no file, folder or installed package")
        folders = spec.submodule_search_locations and [
            str(Path(folder, part)) for folder in folders or () if Path(folder, part).is_dir()
        ]
    return Path(folders[0] if folders else str(spec and spec.origin))


type _Ignored = list[tuple[Path, GitIgnoreSpec]]


def _rules_in(folder: Path) -> _Ignored:
    if not (file := folder / ".gitignore").is_file():
        return []
    lines = file.read_text("utf-8-sig", errors="replace").splitlines()
    return [(folder.resolve(), GitIgnoreSpec.from_lines(lines))]


def _ignored_above(folder: Path) -> _Ignored:
    """Up to the root of its repository. A folder that is asked for by name is not left out."""
    above = [folder, *folder.parents]
    root = next((at for at, one in enumerate(above) if (one / ".git").exists()), 0)
    rules = [rule for one in above[root:0:-1] for rule in _rules_in(one)]
    return [] if _is_ignored(folder, "/", rules) else rules


def _is_ignored(path: Path, slash: str, rules: _Ignored) -> bool:
    """The innermost file that has a say decides."""
    says = (
        spec.check_file(f"{path.relative_to(base)}{slash}").include for base, spec in rules[::-1]
    )
    return next((say for say in says if say is not None), False)


def _walk(folder: Path, rules: _Ignored) -> Iterator[Path]:
    rules, resolved = [*rules, *_rules_in(folder)], folder.resolve()
    for path in sorted(folder.iterdir()):
        if path.is_dir():
            left_out = path.is_symlink() or _LEFT_OUT_FOLDERS.fullmatch(path.name)
            if left_out or _is_ignored(resolved / path.name, "/", rules):
                continue
            if not os.access(path, os.R_OK | os.X_OK):
                yield path / "*.py"  # to be listed as unread
            elif not any((path / mark).exists() for mark in _ENVIRONMENT_MARKS):
                yield from _walk(path, rules)
        elif path.suffix in _SUFFIXES and not _LEFT_OUT_FILES.fullmatch(path.name):
            yield from [path] * (not _is_ignored(resolved / path.name, "", rules))
