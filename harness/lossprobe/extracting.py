"""Picks out of a script or notebook one definition and the statements that it depends on."""

import ast
import contextlib
import json
import linecache
import re
from collections.abc import Iterator
from pathlib import Path
from typing import NoReturn, TypeAlias, TypeGuard

from lossprobe.errors import LossprobeError

Cell: TypeAlias = tuple[str, list[ast.stmt]]
"""The name to show in tracebacks, and the statements."""

_DEFINITIONS = (ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef)
_SCOPES = (*_DEFINITIONS, ast.Lambda, ast.ListComp, ast.SetComp, ast.DictComp, ast.GeneratorExp)
_MAGIC = re.compile(
    r"^([ \t]*)(?:(\w+)[ \t]*=[ \t]*)?([%!?](?:.*\\\n)*.*)$|^[\w.]+\?+$", re.MULTILINE
)
_TIMED = re.compile(r"^([ \t]*)%time[ \t]+", re.MULTILINE)
_CELL_MAGIC = re.compile(r"\s*%%(\w+)")
_PYTHON_CELLS = ("time", "capture", "prun")  # their bodies run in the notebook's own scope
_UNREADABLE = "_lossprobe_unreadable"
"""Stands, as a call with the cause and the text, where code could not be read."""
# Top-level calls that change the arithmetic, and so belong to the loss although nothing names them.
_SETTINGS = re.compile(
    r"\.(config\.update|seterr|set_default_dtype|set_flush_denormal|set_floatx|set_epsilon"
    r"|set_global_policy|path\.insert|path\.append|environ\.update|environ\.setdefault)$"
)
# Methods that change their object and do little else, so that they are safe to run.
_CHANGING = re.compile(
    r"\.(update|append|extend|insert|setdefault|pop|clear|remove|add|sort|fill|assign"
    r"|defjvp|defvjp|\w*[a-z]_)$"
)
_HARMLESS = re.compile(
    r"^(print|pprint|display|len|type|help|plt\..*|.*logg.*)$|\.(get|keys|items|values|to|cuda|eval|train)$"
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
        cells.append((label, _cell_statements(source, label)))
    return cells


def _cell_statements(source: str, label: str) -> list[ast.stmt]:
    magic = _CELL_MAGIC.match(source)
    if magic and magic[1] not in _PYTHON_CELLS:
        return []

    def as_python(match: re.Match[str]) -> str:
        indent, name, command = (each or "" for each in match.groups())
        unknown = name or command.startswith(("%run", "%store", "%load "))
        code = f"{_UNREADABLE}('a magic', {name or '*'!r})" if unknown else "pass"
        return indent + code + "\n" * command.count("\n")

    # As written first: a continuation line may start with % or !=.
    for text in (source, _MAGIC.sub(as_python, _TIMED.sub(r"\1", source))):
        with contextlib.suppress(SyntaxError):
            return ast.parse(text, label).body
    names = re.findall(r"(?m)^(?:def |class )?(\w+)\s*[=(\[.:]", source)
    return ast.parse(f"{_UNREADABLE}('code that does not parse', {' '.join(names)!r})").body


def definitions_for(name: str, cells: list[Cell]) -> list[Cell]:
    """`cells` with only what `name` needs, in the order written.

    Raises if a statement that must be left out could change that.
    """
    statements = [statement for _, body in cells for statement in body]
    labels = {statement: label for label, body in cells for statement in body}
    effects = [_effects(each) for each in statements]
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
                statements[at], (*_DEFINITIONS, ast.Assign, ast.AnnAssign)
            ):
                return True
        return any(wanted in bound for bound, _ in effects[:before])

    def keep(at: int) -> None:
        statement = statements[at]
        if statement in kept:
            return
        if any(isinstance(node, ast.For | ast.While) for node in _top_level(statement)):
            refuse(statement, "the loop")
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
        sets_variable = ast.unparse(statement).startswith("os.environ[")
        if (
            is_future
            or sets_variable
            or (isinstance(call, ast.Call) and _SETTINGS.search(ast.unparse(call.func)))
        ):
            keep(at)
    functions = {each.name: each for each in statements if isinstance(each, ast.FunctionDef)}
    settled = 0
    while settled != (settled := len(kept)):
        live: dict[str, ast.stmt] = {}  # each name that the loss sees, and what bound it
        for at, statement in enumerate(statements):
            bound, changed = effects[at]
            if statement not in kept and changed & live.keys():
                keep(at)  # it changes an object that the loss holds by then
            elif statement not in kept and (
                what := _hidden_change(statement, name, live, functions)
            ):
                refuse(statement, what)
            aliased = isinstance(
                getattr(statement, "value", None), ast.Name | ast.Attribute | ast.Subscript
            )
            sources = [live[each] for each in _reads(statement) & live.keys() if aliased]
            for each in bound:
                live.pop(each, None)
                if statement in kept or any(map(_is_mutable, sources)):
                    live[each] = statement
    return [(label, [each for each in body if each in kept]) for label, body in cells]


def _is_mutable(binding: ast.stmt) -> bool:
    """Whether a statement may bind an object that another statement can change by a call."""
    if not isinstance(binding, ast.Assign | ast.AnnAssign):
        return not isinstance(binding, (*_DEFINITIONS, ast.Import, ast.ImportFrom, ast.AugAssign))
    value = binding.value
    return not isinstance(value, ast.Constant | ast.Lambda | ast.UnaryOp | ast.BinOp | ast.Tuple)


def _hidden_change(
    statement: ast.stmt, name: str, live: dict[str, ast.stmt], functions: dict[str, ast.FunctionDef]
) -> str | None:
    """How a statement that is left out could change one of the `live` names, if it could."""
    if _is_main_block(statement):
        for bound, changed in map(_effects, statement.body):
            if touched := (bound - {name} | changed) & live.keys():
                return f"the change to {min(touched)} in the main block"
    mutable = {each for each, binding in live.items() if _is_mutable(binding)}
    for node in _top_level(statement):
        if not isinstance(node, ast.Call):
            continue
        called = ast.unparse(node.func)
        if called == _UNREADABLE:
            cause, names = (ast.literal_eval(each) for each in node.args)
            if live.keys() & names.split() or (names == "*" and any(map(_is_own, live.values()))):
                return str(cause)
        elif called in ("exec", "globals") and any(map(_is_own, live.values())):
            return f"the {called}()"
        elif touched := _changed_by(node, functions, set()) & live.keys():
            return f"the change to {min(touched)} by {called}()"
    for node in _top_level(statement):
        # A call whose result is dropped is made for its effect.
        call = node.value if isinstance(node, ast.Expr) else None
        if isinstance(call, ast.Call) and not _HARMLESS.search(called := ast.unparse(call.func)):
            given = [*call.args, *(each.value for each in call.keywords)] * (
                called not in functions
            )
            objects = {each.id for each in given if isinstance(each, ast.Name)} - {name}
            if touched := (objects | {_root(call.func)} - {called}) & mutable:
                return f"what {called}() does to {min(touched)}"
    return None


def _is_own(binding: ast.stmt) -> bool:
    return not isinstance(binding, ast.Import | ast.ImportFrom)


def _changed_by(call: ast.Call, functions: dict[str, ast.FunctionDef], seen: set[str]) -> set[str]:
    """The caller's names that a function of the same file rebinds or changes, at any depth."""
    function = functions.get(ast.unparse(call.func))
    if function is None or function.name in seen:
        return set()
    nodes, effects = list(ast.walk(function)), [_effects(each) for each in function.body]
    declared = {name for each in nodes if isinstance(each, ast.Global) for name in each.names}
    bound, changed = (set[str]().union(*each) for each in zip(*effects, strict=True))
    for inner in (each for each in nodes if isinstance(each, ast.Call)):
        changed |= _changed_by(inner, functions, seen | {function.name})
    parameters = [each.arg for each in (*function.args.posonlyargs, *function.args.args)]
    given = dict(zip(parameters, call.args, strict=False))
    given |= {each.arg: each.value for each in call.keywords if each.arg}
    through = {_root(given[each]) for each in changed & given.keys()}
    return (bound & declared) | (changed - bound - {*parameters}) | through


def _root(node: ast.AST) -> str:
    """The name that `a.b[c]` starts from."""
    return re.split(r"[.\[(]", ast.unparse(node))[0]


def _is_main_block(statement: ast.stmt) -> TypeGuard[ast.If]:
    return isinstance(statement, ast.If) and "__name__" in ast.unparse(statement.test)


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
    if _is_main_block(statement):
        return bound, changed
    for node in _top_level(statement):
        if isinstance(node, _DEFINITIONS):
            bound.add(node.name)
        elif isinstance(node, ast.alias):
            bound.add(node.asname or node.name.partition(".")[0])
        elif isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store):
            bound.add(node.id)
        elif isinstance(node, ast.Attribute | ast.Subscript) and not isinstance(node.ctx, ast.Load):
            changed.add(_root(node))
        elif isinstance(node, ast.Call) and ast.unparse(node.func) == "setattr" and node.args:
            changed.add(_root(node.args[0]))
        elif isinstance(node, ast.Expr) and isinstance(call := node.value, ast.Call):
            changed |= {_root(call.func)} if _CHANGING.search(ast.unparse(call.func)) else set()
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
