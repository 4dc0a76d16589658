"""Reads a script or a notebook as statements."""

import ast
import contextlib
import json
import linecache
import re
from pathlib import Path

from lossprobe.errors import LossprobeError
from lossprobe.loading import overlay

type Statements = tuple[str, list[ast.stmt]]
"""The name to show in tracebacks, and the statements."""

_MAGIC = re.compile(
    r"^([ \t]*)(?:(\w+)[ \t]*=[ \t]*)?([%!?](?:.*\\\n)*.*)$|^[\w.]+\?+$", re.MULTILINE
)
_TIMED = re.compile(r"^([ \t]*)%time[ \t]+", re.MULTILINE)
_CELL_MAGIC = re.compile(r"\s*%%(\w+)")
_PYTHON_CELLS = ("time", "capture", "prun")  # their bodies run in the notebook's own scope
UNREADABLE = "_lossprobe_unreadable"
"""Stands, as a call with the cause and the text, where code could not be read."""


def script_cells(path: Path) -> list[Statements]:
    return [(str(path), ast.parse(overlay.content_of(path), str(path)).body)]


def notebook_cells(path: Path) -> list[Statements]:
    try:
        sources = [
            "".join(cell["source"]).replace("\r\n", "\n") if cell["cell_type"] == "code" else ""
            for cell in json.loads(path.read_bytes())["cells"]
        ]
    except (ValueError, KeyError, TypeError) as error:
        raise LossprobeError(f"{path} is not a Jupyter notebook: {error!r}") from error
    cells = []
    for number, source in enumerate(sources, 1):
        label = f"{path}[cell {number}]"
        source = overlay.contents.get(label, b"").decode() or source
        linecache.cache[label] = (len(source), None, source.splitlines(keepends=True), label)
        cells.append((label, _cell_statements(source, label)))
    return cells


def _cell_statements(source: str, label: str) -> list[ast.stmt]:
    magic = _CELL_MAGIC.match(source)
    if magic and magic[1] not in _PYTHON_CELLS:
        return []

    def as_python(match: re.Match[str]) -> str:
        indent, name, command = (group or "" for group in match.groups())
        unknown = name or command.startswith(("%run", "%store", "%load "))
        code = f"{UNREADABLE}('a magic', {name or '*'!r})" if unknown else "pass"
        return indent + code + "\n" * command.count("\n")

    # As written first: a continuation line may start with % or !=.
    for text in (source, _MAGIC.sub(as_python, _TIMED.sub(r"\1", source))):
        with contextlib.suppress(SyntaxError):
            return ast.parse(text, label).body
    names = re.findall(r"(?m)^(?:def |class )?(\w+)\s*[=(\[.:]", source)
    return ast.parse(f"{UNREADABLE}('code that does not parse', {' '.join(names)!r})").body
