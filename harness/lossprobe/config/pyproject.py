"""Reads `[tool.lossprobe]` from the nearest pyproject.toml."""

import os
import tomllib
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from lossprobe.config import files, options, values
from lossprobe.errors import LossprobeError
from lossprobe.loading.specs import is_file_spec

_OWN_KEYS = ("candidates", "baseline", "out")


@dataclass
class Config:
    """Paths are already relative to the working folder."""

    shared: dict[str, Any] = field(default_factory=dict)
    candidates: list[tuple[str, dict[str, Any]]] = field(default_factory=list)
    baseline: Path | None = None
    out: tuple[Path, ...] = ()

    def select(
        self, names: tuple[str, ...], flags: Mapping[str, Any]
    ) -> list[tuple[str, dict[str, Any]]]:
        """The named candidates, or all; flags override an entry, and an entry the shared keys."""
        chosen = self.candidates
        if names:
            chosen = [
                (name, own)
                for name in names
                for own in [own for listed, own in self.candidates if _same(listed, name)] or [{}]
            ]
        return [
            (name, options.overridden(options.overridden(self.shared, own), flags))
            for name, own in chosen
        ]


def _same(one: str, other: str) -> bool:
    return os.path.abspath(one) == os.path.abspath(other)  # noqa: PTH100 (it must not follow links)


def find() -> Config:
    paths = (folder / "pyproject.toml" for folder in (Path.cwd(), *Path.cwd().parents))
    path = next((each for each in paths if each.is_file()), None)
    return read(Path(os.path.relpath(path))) if path else Config()


def read(path: Path) -> Config:
    try:
        tools = tomllib.loads(files.read_text(path)).get("tool", {})
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        raise LossprobeError(f"{path} is not valid TOML: {error}") from None
    table = tools.get("lossprobe", {}) if isinstance(tools, dict) else {}
    try:
        return _parse(table, path.parent)
    except (LossprobeError, ValueError) as error:
        raise LossprobeError(f"{path}, [tool.lossprobe]: {error}") from None


def _parse(table: Any, folder: Path) -> Config:
    if not isinstance(table, dict):
        raise ValueError("it must be a table")

    def located(spec: str) -> str:
        return os.path.normpath(folder / spec) if is_file_spec(spec) else spec

    def settings(given: dict[str, Any], own_keys: tuple[str, ...]) -> dict[str, Any]:
        parsed = options.parse(
            {key: given[key] for key in given if key not in own_keys}, "", own_keys, dashes=True
        )
        if "inputs" in parsed:
            parsed["inputs"] = str(folder / parsed["inputs"])
        if "function" in parsed:
            parsed["function"] = located(parsed["function"])
        return parsed

    def text(key: str, value: Any) -> str:
        try:
            return values.text(value)
        except ValueError as error:
            raise ValueError(f"{key} {error}") from None

    def listed(key: str) -> list[Any]:
        value = table.get(key, [])
        return value if isinstance(value, list) else [value]

    config = Config(
        settings(table, _OWN_KEYS), out=tuple(folder / text("out", each) for each in listed("out"))
    )
    for each in listed("candidates"):
        entry = each if isinstance(each, dict) else {"name": each}
        own = settings(entry, ("name",))
        config.candidates.append((located(text("a candidate's name", entry.get("name"))), own))
    if "baseline" in table:
        config.baseline = folder / text("baseline", table["baseline"])
    return config
