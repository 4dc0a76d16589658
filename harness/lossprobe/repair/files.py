"""A source file as text with places in it, and the names that it imports."""

import ast
import io
import itertools
import tokenize
from collections.abc import Iterable
from typing import NamedTuple

type Located = ast.expr | ast.stmt


class Edit(NamedTuple):
    start: int
    end: int
    text: str


class SourceFile:
    """Raises `SyntaxError` for what is not Python."""

    def __init__(self, path: str, content: bytes) -> None:
        self.path, self.encoding = path, tokenize.detect_encoding(io.BytesIO(content).readline)[0]
        self.text = content.decode(self.encoding)
        self.lines = io.StringIO(self.text, newline="").readlines()
        self.newline = self.lines[0][len(self.lines[0].rstrip("\r\n")) :] or "\n"
        self._starts = [0, *itertools.accumulate(map(len, self.lines))]
        self.tree = ast.parse(content)

    def line_start(self, line: int) -> int:
        return self._starts[line - 1]

    def _offset(self, line: int, column: int) -> int:
        return self.line_start(line) + len(self.lines[line - 1].encode()[:column].decode())

    def span(self, node: Located) -> tuple[int, int]:
        end = self._offset(node.end_lineno or node.lineno, node.end_col_offset or 0)
        return self._offset(node.lineno, node.col_offset), end

    def segment(self, node: Located) -> str:
        return self.text[slice(*self.span(node))]

    def indent_of(self, statement: ast.stmt) -> str | None:
        """None unless it begins its line."""
        before = self.text[self.line_start(statement.lineno) : self.span(statement)[0]]
        return None if before.strip() or self.segment(statement).startswith("elif") else before

    def insertion(self, line: int, lines: Iterable[str], indent: str = "") -> Edit:
        text = "".join(f"{indent * bool(one)}{one}{self.newline}" for one in lines)
        return Edit(self.line_start(line), self.line_start(line), text)

    def removal(self, statement: ast.stmt) -> Edit | None:
        """A comment after it stays. None if it shares its line with other code."""
        (start, end), after = self.span(statement), (statement.end_lineno or 0) + 1
        rest = self.text[end : self.line_start(after)]
        if self.indent_of(statement) is None or rest.strip()[:1] not in ("", "#"):
            return None
        if rest.strip():
            return Edit(start, end + rest.index("#"), "")
        return Edit(self.line_start(statement.lineno), self.line_start(after), "")

    def edited(self, edits: Iterable[Edit]) -> bytes:
        """Insertions at one place keep their order."""
        pieces, at = [], 0
        for start, end, text in sorted(edits, key=lambda edit: edit[:2]):
            pieces += [self.text[at:start], text]
            at = end
        return "".join([*pieces, self.text[at:]]).encode(self.encoding)


def imports_in(scope: ast.AST) -> dict[str, str]:
    """The full name behind each name that a module or a function imports."""
    found = {}
    for node in ast.iter_child_nodes(scope):
        if isinstance(node, ast.Import):
            for alias in node.names:
                top = alias.name.partition(".")[0]
                found[alias.asname or top] = alias.name if alias.asname else top
        elif isinstance(node, ast.ImportFrom):
            found |= {it.asname or it.name: f"{node.module}.{it.name}" for it in node.names}
        elif isinstance(node, ast.Try):
            found |= imports_in(node)
    return found
