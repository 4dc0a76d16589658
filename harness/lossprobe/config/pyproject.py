"""Reads `[tool.lossprobe]` from the nearest pyproject.toml."""

import os
import tomllib
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated, Any

import msgspec

from lossprobe.config import files, options
from lossprobe.errors import LossprobeError
from lossprobe.loading.specs import is_file_spec

_Text = Annotated[str, msgspec.Meta(pattern=r"^[^\x00]+$")]


class _Table(msgspec.Struct):
    """The keys that are no options."""

    candidates: list[_Text | dict[str, Any]] | _Text | dict[str, Any] = []
    baseline: _Text | None = None
    out: list[_Text] | _Text = []


class _Entry(msgspec.Struct):
    name: _Text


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


def nearest() -> Path | None:
    paths = (folder / "pyproject.toml" for folder in (Path.cwd(), *Path.cwd().parents))
    return next((Path(os.path.relpath(path)) for path in paths if path.is_file()), None)


def find() -> Config:
    return read(path) if (path := nearest()) else Config()


def read(path: Path) -> Config:
    return parse(files.read_text(path), path)


def parse(text: str, path: Path) -> Config:
    try:
        tools = tomllib.loads(text).get("tool", {})
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        raise LossprobeError(f"{path} is not valid TOML: {error}") from None
    try:
        return _parse(tools.get("lossprobe", {}) if isinstance(tools, dict) else {}, path.parent)
    except (LossprobeError, msgspec.ValidationError) as error:
        raise LossprobeError(f"{path}, [tool.lossprobe]: {error}") from None


def _parse(table: Any, folder: Path) -> Config:
    def located(spec: str) -> str:
        return os.path.normpath(folder / spec) if is_file_spec(spec) else spec

    def settings(given: dict[str, Any], own_keys: tuple[str, ...]) -> dict[str, Any]:
        parsed = options.parse(
            {key: given[key] for key in given if key not in own_keys}, "", own_keys, dashes=True
        )
        if "inputs" in parsed:
            parsed["inputs"] = str(folder / parsed["inputs"])
        if isinstance(source := parsed.get("example"), str):
            parsed["example"] = str(folder / source) if source.endswith(".npz") else located(source)
        if "function" in parsed:
            parsed["function"] = located(parsed["function"])
        return parsed

    def listed(value: Any) -> list[Any]:
        return value if isinstance(value, list) else [value]

    own = msgspec.convert(table, _Table)
    entries = ({"name": one} if isinstance(one, str) else one for one in listed(own.candidates))
    return Config(
        settings(table, _Table.__struct_fields__),
        [(located(msgspec.convert(one, _Entry).name), settings(one, ("name",))) for one in entries],
        folder / own.baseline if own.baseline else None,
        tuple(folder / path for path in listed(own.out)),
    )
