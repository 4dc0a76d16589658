"""What a top-level statement reads, binds and may change."""

import ast
import re
from collections.abc import Iterator
from typing import TypeGuard

from lossprobe.loading.cells import UNREADABLE

DEFINITIONS = (ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef)
_SCOPES = (*DEFINITIONS, ast.Lambda, ast.ListComp, ast.SetComp, ast.DictComp, ast.GeneratorExp)
# Methods that change their object and do little else, so that they are safe to run.
_CHANGING = re.compile(
    r"\.(update|append|extend|insert|setdefault|pop|clear|remove|add|sort|fill|assign"
    r"|defjvp|defvjp|\w*[a-z]_)$"
)
_HARMLESS = re.compile(
    r"^(print|pprint|display|len|type|help|plt\..*|.*logg.*)$|\.(get|keys|items|values|to|cuda|eval|train)$"
)


def is_mutable(binding: ast.stmt) -> bool:
    """Whether a statement may bind an object that another statement can change by a call."""
    if not isinstance(binding, ast.Assign | ast.AnnAssign):
        return not isinstance(binding, (*DEFINITIONS, ast.Import, ast.ImportFrom, ast.AugAssign))
    value = binding.value
    return not isinstance(value, ast.Constant | ast.Lambda | ast.UnaryOp | ast.BinOp | ast.Tuple)


def hidden_change(
    statement: ast.stmt, name: str, live: dict[str, ast.stmt], functions: dict[str, ast.FunctionDef]
) -> str | None:
    """How a statement that is left out could change one of the `live` names, if it could."""
    if _is_main_block(statement):
        for bound, changed in map(effects_of, statement.body):
            if touched := (bound - {name} | changed) & live.keys():
                return f"the change to {min(touched)} in the main block"
    mutable = {name for name, binding in live.items() if is_mutable(binding)}
    for node in top_level(statement):
        if not isinstance(node, ast.Call):
            continue
        called = ast.unparse(node.func)
        if called == UNREADABLE:
            cause, names = (ast.literal_eval(arg) for arg in node.args)
            if live.keys() & names.split() or (names == "*" and any(map(_is_own, live.values()))):
                return str(cause)
        elif called in ("exec", "globals") and any(map(_is_own, live.values())):
            return f"the {called}()"
        elif touched := _changed_by(node, functions, set()) & live.keys():
            return f"the change to {min(touched)} by {called}()"
    for node in top_level(statement):
        # A call whose result is dropped is made for its effect.
        call = node.value if isinstance(node, ast.Expr) else None
        if isinstance(call, ast.Call) and not _HARMLESS.search(called := ast.unparse(call.func)):
            given = [*call.args, *(keyword.value for keyword in call.keywords)] * (
                called not in functions
            )
            objects = {argument.id for argument in given if isinstance(argument, ast.Name)} - {name}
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
    nodes, effects = (
        list(ast.walk(function)),
        [effects_of(statement) for statement in function.body],
    )
    declared = {name for node in nodes if isinstance(node, ast.Global) for name in node.names}
    bound, changed = (set[str]().union(*names) for names in zip(*effects, strict=True))
    for inner in (node for node in nodes if isinstance(node, ast.Call)):
        changed |= _changed_by(inner, functions, seen | {function.name})
    parameters = [parameter.arg for parameter in (*function.args.posonlyargs, *function.args.args)]
    given = dict(zip(parameters, call.args, strict=False))
    given |= {keyword.arg: keyword.value for keyword in call.keywords if keyword.arg}
    through = {_root(given[name]) for name in changed & given.keys()}
    return (bound & declared) | (changed - bound - {*parameters}) | through


def _root(node: ast.AST) -> str:
    """The name that `a.b[c]` starts from."""
    return re.split(r"[.\[(]", ast.unparse(node))[0]


def _is_main_block(statement: ast.stmt) -> TypeGuard[ast.If]:
    return isinstance(statement, ast.If) and "__name__" in ast.unparse(statement.test)


def top_level(node: ast.AST) -> Iterator[ast.AST]:
    """The nodes that run in the module's own scope."""
    yield node
    if not isinstance(node, _SCOPES):
        for child in ast.iter_child_nodes(node):
            yield from top_level(child)


def effects_of(statement: ast.stmt) -> tuple[set[str], set[str]]:
    """The global names that a statement binds, and those whose attributes or items it sets."""
    bound: set[str] = set()
    changed: set[str] = set()
    if _is_main_block(statement):
        return bound, changed
    for node in top_level(statement):
        if isinstance(node, DEFINITIONS):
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


def reads(node: ast.AST) -> set[str]:
    """The global names that a statement reads, its functions' own variables left out."""
    if isinstance(node, ast.Name):
        return {node.id} if isinstance(node.ctx, ast.Load) else set()
    names = {name for child in ast.iter_child_nodes(node) for name in reads(child)}
    if isinstance(node, ast.AugAssign) and isinstance(node.target, ast.Name):
        return names | {node.target.id}
    if isinstance(node, ast.FunctionDef | ast.Lambda):
        own = {inner.arg for inner in ast.walk(node.args) if isinstance(inner, ast.arg)}
        if isinstance(node, ast.FunctionDef):
            own = own.union(*(effects_of(statement)[0] for statement in node.body))
        return (names - own) | reads(node.args)
    for generator in getattr(node, "generators", ()):
        names -= {inner.id for inner in ast.walk(generator.target) if isinstance(inner, ast.Name)}
    return names
