"""Picks out of a script or notebook one definition and the statements that it depends on."""

import ast
import json
import linecache
import re
from collections.abc import Iterator
from pathlib import Path
from typing import TypeAlias

from lossprobe.errors import LossprobeError

Cell: TypeAlias = tuple[str, list[ast.stmt]]
"""The name to show in tracebacks, and the statements."""

_DEFINITIONS = (ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef)
_SCOPES = (*_DEFINITIONS, ast.Lambda, ast.ListComp, ast.SetComp, ast.DictComp, ast.GeneratorExp)
_MAGIC = re.compile(r"^([ \t]*)(?:\w+[ \t]*=[ \t]*)?[%!?].*$|^[\w.]+\?+$", re.MULTILINE)
# Top-level calls that change the arithmetic, and so belong to the loss although nothing names them.
_SETTINGS = re.compile(
    r"\.(config\.update|seterr|set_default_dtype|set_flush_denormal|set_floatx|set_epsilon"
    r"|set_global_policy|path\.insert|path\.append)$"
)


def script_cells(path: Path) -> list[Cell]:
    return [(str(path), ast.parse(path.read_bytes(), str(path)).body)]


def notebook_cells(path: Path) -> list[Cell]:
    try:
        sources = [
            "".join(cell["source"]) if cell["cell_type"] == "code" else ""
            for cell in json.loads(path.read_bytes())["cells"]
        ]
    except (ValueError, KeyError, TypeError) as error:
        raise LossprobeError(f"{path} is not a Jupyter notebook: {error!r}") from error
    cells = []
    for number, source in enumerate(sources, 1):
        label = f"{path}[cell {number}]"
        linecache.cache[label] = (len(source), None, source.splitlines(keepends=True), label)
        # As written first: a continuation line may start with % or !=.
        for text in (source, _MAGIC.sub(r"\1pass", source)):
            try:
                cells.append((label, ast.parse(text, label).body))
                break
            except SyntaxError:
                continue  # a shell or half-written cell defines nothing
    return cells


def definitions_for(name: str, cells: list[Cell]) -> list[Cell]:
    """`cells` with only what `name` needs, in the order written."""
    statements = [statement for _, body in cells for statement in body]
    kept: set[ast.stmt] = set()

    def need(wanted: str, before: int) -> bool:
        """Keeps what gives `wanted` the value that it has at statement number `before`."""
        for at in reversed(range(before)):
            statement = statements[at]
            bound, changed = _effects(statement)
            if wanted in bound or wanted in changed:
                keep(at)
            if wanted in bound and isinstance(
                statement, (*_DEFINITIONS, ast.Assign, ast.AnnAssign)
            ):
                return True
        return any(wanted in _effects(statement)[0] for statement in statements[:before])

    def keep(at: int) -> None:
        statement = statements[at]
        if statement in kept:
            return
        if any(isinstance(node, ast.For | ast.While) for node in _top_level(statement)):
            raise LossprobeError(
                f"{name} depends on the loop at line {statement.lineno}, which --extract never runs"
            )
        kept.add(statement)
        for used in _reads(statement):
            # A body looks its names up when called, and so sees their last values.
            late = isinstance(statement, _DEFINITIONS) and need(used, len(statements))
            if not need(used, at) and not late and not need(used, len(statements)):
                keep_star_imports(used)

    def keep_star_imports(used: str) -> None:
        if used not in __builtins__:  # type: ignore[operator]
            kept.update(each for each in statements if "*" in _effects(each)[0])

    if not need(name, len(statements)):
        raise LossprobeError(f"no statement that can be read defines {name}")
    for at, statement in enumerate(statements):
        is_future = isinstance(statement, ast.ImportFrom) and statement.module == "__future__"
        call = statement.value if isinstance(statement, ast.Expr) else None
        if is_future or (isinstance(call, ast.Call) and _SETTINGS.search(ast.unparse(call.func))):
            keep(at)
    return [(label, [each for each in body if each in kept]) for label, body in cells]


def _top_level(node: ast.AST) -> Iterator[ast.AST]:
    """The nodes that run in the module's own scope."""
    yield node
    if not isinstance(node, _SCOPES):
        for child in ast.iter_child_nodes(node):
            yield from _top_level(child)


def _effects(statement: ast.stmt) -> tuple[set[str], set[str]]:
    """The global names that a statement binds, and those whose attributes or items it sets."""
    bound: set[str] = set()
    changed: set[str] = set()
    if isinstance(statement, ast.If) and "__name__" in ast.unparse(statement.test):
        return bound, changed
    for node in _top_level(statement):
        if isinstance(node, _DEFINITIONS):
            bound.add(node.name)
        elif isinstance(node, ast.alias):
            bound.add(node.asname or node.name.partition(".")[0])
        elif isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store):
            bound.add(node.id)
        elif isinstance(node, ast.Attribute | ast.Subscript) and isinstance(node.ctx, ast.Store):
            changed.add(re.split(r"[.\[]", ast.unparse(node))[0])
        elif isinstance(node, ast.Call) and ast.unparse(node.func).endswith((".defjvp", ".defvjp")):
            changed.add(ast.unparse(node.func).partition(".")[0])
    for decorator in getattr(statement, "decorator_list", ()):
        if ast.unparse(decorator).endswith(".defjvp"):
            changed.add(ast.unparse(decorator).partition(".")[0])
    return bound, changed


def _reads(node: ast.AST) -> set[str]:
    """The global names that a statement reads, its functions' own variables left out."""
    if isinstance(node, ast.Name):
        return {node.id} if isinstance(node.ctx, ast.Load) else set()
    names = {name for child in ast.iter_child_nodes(node) for name in _reads(child)}
    if isinstance(node, ast.AugAssign) and isinstance(node.target, ast.Name):
        return names | {node.target.id}
    if isinstance(node, ast.FunctionDef | ast.Lambda):
        own = {each.arg for each in ast.walk(node.args) if isinstance(each, ast.arg)}
        if isinstance(node, ast.FunctionDef):
            own = own.union(*(_effects(each)[0] for each in node.body))
        return (names - own) | _reads(node.args)
    for generator in getattr(node, "generators", ()):
        names -= {each.id for each in ast.walk(generator.target) if isinstance(each, ast.Name)}
    return names


def standalone_source(name: str, source: str) -> str:
    """The text of `name` and what it needs, comments included, with the imports first."""
    lines = source.splitlines()
    ((_, statements),) = definitions_for(name, [("", ast.parse(source).body)])
    imports: list[str] = []
    others: list[str] = []
    for each in statements:
        first = min(node.lineno for node in (each, *getattr(each, "decorator_list", ())))
        text = "\n".join(lines[first - 1 : each.end_lineno])
        (imports if isinstance(each, ast.Import | ast.ImportFrom) else others).append(text)
    return "\n\n\n".join(filter(None, ["\n".join(imports), *others])) + "\n"
