"""Picks out of a script or notebook one definition and the statements that it depends on."""

import ast
import re
from typing import NoReturn

from lossprobe.errors import LossprobeError
from lossprobe.loading.cells import Statements
from lossprobe.loading.effects import (
    DEFINITIONS,
    effects_of,
    hidden_change,
    is_mutable,
    reads,
    top_level,
)

# Top-level calls that change the arithmetic, and so belong to the loss although nothing names them.
_SETTINGS = re.compile(
    r"\.(config\.update|seterr|set_default_dtype|set_flush_denormal|set_floatx|set_epsilon"
    r"|set_global_policy|path\.insert|path\.append|environ\.update|environ\.setdefault)$"
)


def definitions_for(name: str, cells: list[Statements]) -> list[Statements]:
    """`cells` with only what `name` needs, in the order written.

    Raises if a statement that must be left out could change that.
    """
    statements = [statement for _, body in cells for statement in body]
    labels = {statement: label for label, body in cells for statement in body}
    effects = [effects_of(statement) for statement in statements]
    kept: set[ast.stmt] = set()
    needed: set[str] = set()

    def refuse(statement: ast.stmt, what: str) -> NoReturn:
        raise LossprobeError(
            f"{name} may depend on {what} at {labels[statement]} line {statement.lineno}, which "
            "is never run when a loss is picked out of a script or notebook; put the loss and its "
            "settings in a module"
        )

    def need(wanted: str, before: int) -> bool:
        """Keeps what gives `wanted` the value that it has at statement number `before`."""
        needed.add(wanted)
        for at in reversed(range(before)):
            bound, changed = effects[at]
            if wanted in bound or wanted in changed:
                keep(at)
            if wanted in bound and isinstance(
                statements[at], (*DEFINITIONS, ast.Assign, ast.AnnAssign)
            ):
                return True
        return any(wanted in bound for bound, _ in effects[:before])

    def keep(at: int) -> None:
        statement = statements[at]
        if statement in kept:
            return
        if any(isinstance(node, ast.For | ast.While) for node in top_level(statement)):
            refuse(statement, "the loop")
        kept.add(statement)
        for used in reads(statement):
            # A body looks its names up when called, and so sees their last values.
            late = isinstance(statement, DEFINITIONS) and need(used, len(statements))
            if not need(used, at) and not late and not need(used, len(statements)):
                keep_star_imports(used)

    def keep_star_imports(used: str) -> None:
        if used not in __builtins__:  # type: ignore[operator]
            kept.update(statement for statement in statements if "*" in effects_of(statement)[0])

    if not need(name, len(statements)):
        raise LossprobeError(f"no statement that can be read defines {name}")
    for at, statement in enumerate(statements):
        is_future = isinstance(statement, ast.ImportFrom) and statement.module == "__future__"
        call = statement.value if isinstance(statement, ast.Expr) else None
        sets_variable = ast.unparse(statement).startswith("os.environ[")
        if (
            is_future
            or sets_variable
            or (isinstance(call, ast.Call) and _SETTINGS.search(ast.unparse(call.func)))
        ):
            keep(at)
    functions = {
        statement.name: statement
        for statement in statements
        if isinstance(statement, ast.FunctionDef)
    }
    settled = 0
    while settled != (settled := len(kept)):
        live: dict[str, ast.stmt] = {}  # each name that the loss sees, and what bound it
        for at, statement in enumerate(statements):
            bound, changed = effects[at]
            if statement not in kept and changed & live.keys():
                keep(at)  # it changes an object that the loss holds by then
            elif statement not in kept and (
                what := hidden_change(statement, name, live, functions)
            ):
                refuse(statement, what)
            aliased = isinstance(
                getattr(statement, "value", None), ast.Name | ast.Attribute | ast.Subscript
            )
            sources = [live[read] for read in reads(statement) & live.keys() if aliased]
            for defined in bound:
                live.pop(defined, None)
                if statement in kept or any(map(is_mutable, sources)):
                    live[defined] = statement
    return [
        (label, [statement for statement in body if statement in kept]) for label, body in cells
    ]


def standalone_source(name: str, source: str) -> str:
    """The text of `name` and what it needs, comments included, with the imports first."""
    lines = source.splitlines()
    ((_, statements),) = definitions_for(name, [("", ast.parse(source).body)])
    imports: list[str] = []
    others: list[str] = []
    for statement in statements:
        first = min(node.lineno for node in (statement, *getattr(statement, "decorator_list", ())))
        text = "\n".join(lines[first - 1 : statement.end_lineno])
        (imports if isinstance(statement, ast.Import | ast.ImportFrom) else others).append(text)
    return "\n\n\n".join(filter(None, ["\n".join(imports), *others])) + "\n"
