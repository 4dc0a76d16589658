"""`scan --init`: the `[tool.lossprobe]` table for the losses that a scan could judge."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import tomlkit

from lossprobe.config import files, pyproject
from lossprobe.errors import LossprobeError
from lossprobe.loading.specs import is_file_spec
from lossprobe.run.job import Job

BASELINE = "lossprobe-baseline.json"


def project_file() -> Path:
    """The nearest, or a new one here. It must not list candidates yet."""
    path = pyproject.nearest() or Path("pyproject.toml")
    if path.exists() and pyproject.read(path).candidates:
        raise LossprobeError(
            f"{path} lists candidates under [tool.lossprobe] already, and --init would replace "
            "them; add to the list, and run `lossprobe check --update-baseline`"
        )
    files.check_writable(path)
    return path


def with_table(path: Path, jobs: Sequence[Job], flags: Mapping[str, Any]) -> bytes:
    """The file's new content. `flags` are those of the scan, as they were written."""
    old = path.read_bytes() if path.exists() else b""
    document = tomlkit.parse(old.decode("utf-8-sig"))
    table = document.setdefault("tool", tomlkit.table(is_super_table=True)).setdefault(
        "lossprobe", tomlkit.table()
    )
    candidates = tomlkit.array().multiline(True)
    for job in jobs:
        name, own = job.candidate.name, tomlkit.inline_table()
        own["name"] = os.path.relpath(name, path.parent) if is_file_spec(name) else name
        own.update({"extract": True} if job.settings.hints.extract else {})
        own.update({"quantity": "value"} if job.settings.quantity == ("value",) else {})
        candidates.append(own if len(own) > 1 else own["name"])
    table.setdefault("dtype", "float32")
    table.setdefault("baseline", BASELINE)
    table.update({**flags, "candidates": candidates})
    text = tomlkit.dumps(document)
    text = text.replace("\r\n", "\n").replace("\n", "\r\n") if b"\r\n" in old else text
    return text.encode("utf-8-sig" if old.startswith(b"\xef\xbb\xbf") else "utf-8")
