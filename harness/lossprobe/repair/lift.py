"""Reads a function's statements as terms, with each name tied to the assignment that it reads.

A name keeps its definition only where that holds on every path: a patch must be right for the
options and branches that were not run, too.
"""

import ast
import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace

from lossprobe.repair.files import SourceFile, imports_in
from lossprobe.repair.rewriting import Site, named
from lossprobe.repair.terms import OPERATORS, Term, literal
from lossprobe.repair.vocabulary import LIBRARIES, MOVES, meaning_of

type Facts = Mapping[str, float | str]
type Function = ast.FunctionDef | ast.Lambda
_SCOPES = (ast.Lambda, ast.ListComp, ast.SetComp, ast.DictComp, ast.GeneratorExp)
_DEEPEST_HELPER = 3
_EPSILON = 1e-7  # stands for a format's own, which only has to count as tiny


@dataclass(eq=False)
class Binding:
    """One value of a name."""

    name: str
    definition: Term | None = None
    statement: ast.stmt | None = None
    """The assignment, if it does nothing else."""
    previous: Binding | None = None
    escapes: bool = False
    """Whether something may read it that is not tied to it."""


type Scope = dict[str, Binding]


@dataclass(frozen=True)
class Written:
    """The value of a "source" term. Equal where the code is, its parts aside."""

    outline: str
    node: ast.expr = field(compare=False)
    parts: tuple[ast.expr, ...] = field(compare=False)
    site: Site | None = field(compare=False)
    """None within a helper that was read in place of its call."""
    statement: ast.stmt | None = field(compare=False)
    """One before which it could be computed as well."""
    scope: Scope = field(compare=False)
    moves: bool = field(compare=False, default=False)

    @property
    def lines(self) -> range:
        return range(self.node.lineno, (self.node.end_lineno or 0) + 1)


def _stored(*nodes: ast.AST) -> set[str]:
    found = set()
    for node in (inner for top in nodes for inner in ast.walk(top)):
        if isinstance(node, ast.Name) and not isinstance(node.ctx, ast.Load):
            found.add(node.id)
        elif isinstance(node, ast.arg):
            found.add(node.arg)
    return found


def _changed_in_place(statement: ast.AST) -> Iterator[str]:
    for node in ast.walk(statement):
        targets: list[ast.AST] = []
        match node:
            case ast.AugAssign(target=target) | ast.keyword(arg="out", value=target):
                targets = [target]
            case ast.Subscript(ctx=ast.Store()) | ast.Attribute(ctx=ast.Store()):
                targets = [node.value]
            case ast.Call(func=ast.Attribute(value=target, attr=method)) if method.endswith("_"):
                targets = [target]
        for changed in targets:
            while isinstance(changed, ast.Subscript | ast.Attribute | ast.Call):
                changed = changed.func if isinstance(changed, ast.Call) else changed.value
            yield from [changed.id] if isinstance(changed, ast.Name) else []


def _bindings_read(term: Term | None, found: set[Binding]) -> set[Binding]:
    for part in term.walk() if term else ():
        if part.operation == "name" and part.value not in found:
            found.add(part.value)
            _bindings_read(part.meaning, found)
    return found


def _dotted(node: ast.expr) -> list[str]:
    if isinstance(node, ast.Attribute):
        return [*inner, node.attr] if (inner := _dotted(node.value)) else []
    return [node.id] if isinstance(node, ast.Name) else []


class Lifter:
    """One function. `expressions` are its outermost ones, in order."""

    def __init__(self, file: SourceFile, function: Function, facts: Facts) -> None:
        self._file, self._facts, self.function = file, facts, function
        self.imports = imports_in(file.tree) | imports_in(function)
        self._helpers = {
            node.name: node
            for node in (*file.tree.body, *ast.iter_child_nodes(function))
            if isinstance(node, ast.FunctionDef) and node is not function
        }
        self.expressions: list[tuple[ast.stmt | None, Term]] = []
        self._free: Scope = {}
        self._statement: ast.stmt | None = None
        self._inlined: list[Mapping[str, Term]] = []
        nested = (it for it in ast.walk(function) if isinstance(it, ast.FunctionDef | ast.Lambda))
        self._captured = {
            name.id
            for inner in nested
            for name in ast.walk(inner)
            if inner is not function and isinstance(name, ast.Name)
        }
        if isinstance(function, ast.Lambda):
            self.expressions.append((None, self._lift(function.body, {})))
        else:
            self._block(function.body, {})

    def _block(self, statements: Sequence[ast.stmt], scope: Scope) -> None:
        for statement in statements:
            if isinstance(statement, ast.Assign | ast.AnnAssign | ast.AugAssign | ast.Return):
                self._simple(statement, scope)
            elif isinstance(statement, ast.With):
                self._forget(statement.items, scope)
                self._block(statement.body, scope)
            else:
                repeats = not isinstance(statement, ast.If)
                self._forget([statement] * repeats, scope)
                for part in ("body", "orelse", "finalbody"):
                    if not isinstance(statement, ast.FunctionDef | ast.ClassDef):
                        self._block(getattr(statement, part, ()), inner := dict(scope))
                        for name in _stored(statement) & inner.keys():
                            inner[name].escapes = True
                self._forget([statement], scope)
                for node in ast.walk(getattr(statement, "test", statement)):
                    if isinstance(node, ast.Name) and node.id in scope:
                        scope[node.id].escapes = True

    def _simple(
        self, statement: ast.Assign | ast.AnnAssign | ast.AugAssign | ast.Return, scope: Scope
    ) -> None:
        if statement.value is None:
            return
        self._statement = statement if self._file.indent_of(statement) is not None else None
        term, before = self._lift(statement.value, dict(scope)), dict(scope)
        self.expressions.append((statement, term))
        targets = getattr(statement, "targets", [getattr(statement, "target", None)])
        pairs: list[tuple[ast.expr, Term]] = [(targets[0], term)]
        if isinstance(targets[0], ast.Tuple) and isinstance(statement.value, ast.Tuple):
            pairs = [*zip(targets[0].elts, term.arguments, strict=False)]
        plain = len(targets) == 1 and not [*_changed_in_place(statement)]
        if not plain or not all(isinstance(target, ast.Name) for target, _ in pairs):
            for node in (node for target in targets if target for node in ast.walk(target)):
                if isinstance(node, ast.Name) and node.id in scope:
                    scope[node.id].escapes = True
            self._forget([statement], scope)
            return
        for target, value in pairs:
            name = ast.unparse(target)
            earlier = before.get(name) or self._free.setdefault(name, Binding(name))
            alone = statement if len(pairs) == 1 else None
            scope[name] = Binding(name, value, alone, earlier, name in self._captured)

    def _forget(self, nodes: Sequence[ast.AST], scope: Scope) -> None:
        """Of the names that these nodes assign, or change in place, nothing is known any more."""
        names = {name for node in nodes for name in _changed_in_place(node)}
        changed = {self._binding(name, scope) for name in names}
        for binding in [*changed]:  # a view changes what it views
            view = binding.definition
            while view and (view.operation == "name" or (view.arguments and view.value.moves)):
                changed |= {view.value} if view.operation == "name" else set()
                view = view.meaning if view.operation == "name" else view.arguments[0]
        stale = {
            name
            for name, binding in scope.items()
            if changed & _bindings_read(binding.definition, {binding})
        }
        for name in stale | names | _stored(*nodes):
            self._binding(name, scope).escapes = True
            scope[name] = Binding(name)

    def _binding(self, name: str, scope: Scope) -> Binding:
        return scope.get(name) or self._free.setdefault(name, Binding(name))

    def _lift(self, node: ast.expr, scope: Scope) -> Term:
        if isinstance(node, ast.Name) and self._inlined and node.id in self._inlined[-1]:
            return self._inlined[-1][node.id]
        statement = self._statement
        if isinstance(node, _SCOPES):
            scope = scope | {name: Binding(name) for name in _stored(node)}
        if isinstance(node, (*_SCOPES, ast.IfExp, ast.BoolOp)):  # its parts may not be computed
            self._statement = None
        parts = () if isinstance(node, ast.Name) else self._parts(node, scope)
        terms = {part: self._lift(part, scope) for part in parts}
        self._statement, arguments = statement, (*terms.values(),)
        meaning, observed = self._meaning(node, terms), self._facts.get(".".join(_dotted(node)))
        if isinstance(node, ast.Name):
            binding = self._binding(node.id, {} if self._inlined else scope)
            meaning = Term("name", (), binding, binding.definition, observed)
            arguments = (meaning,)
        if isinstance(node, ast.Compare) or (isinstance(node, ast.UnaryOp) and not meaning):
            observed = "bool"
        method = node.func.attr if isinstance(node, ast.Call) and hasattr(node.func, "attr") else ""
        written = Written(
            self._outline(node, parts),
            node,
            (node,) if isinstance(node, ast.Name) else parts,
            None if self._inlined else Site(self._file.path, *self._file.span(node)),
            None if self._inlined else statement,
            scope,
            isinstance(node, ast.Subscript) or method in MOVES,
        )
        return Term("source", arguments, written, meaning, observed)

    def _is_module(self, node: ast.expr) -> bool:
        path = _dotted(node)
        return bool(path) and (path[0] in self.imports or path == ["self"])

    def _parts(self, node: ast.expr, scope: Scope) -> tuple[ast.expr, ...]:
        if isinstance(node, ast.JoinedStr) or self._is_module(node):
            return ()
        if isinstance(node, ast.Call):
            callee = node.func.value if isinstance(node.func, ast.Attribute) else node.func
            known = isinstance(node.func, ast.Name) and node.func.id not in scope
            owner = [] if known or self._is_module(callee) else [callee]
            return (*owner, *node.args, *(keyword.value for keyword in node.keywords))
        if isinstance(node, ast.Attribute) and self._is_module(node.value):
            return ()
        found: list[ast.expr] = []
        for child in ast.iter_child_nodes(node):
            if isinstance(child, ast.comprehension):
                found += [child.iter, *child.ifs]
            elif isinstance(child, ast.expr) and not (
                isinstance(node, ast.NamedExpr) and not found
            ):
                found.append(child)
        return (*found,)

    def _outline(self, node: ast.expr, parts: Sequence[ast.expr]) -> str:
        start, end = self._file.span(node)
        edges = [start, *(at for span in sorted(map(self._file.span, parts)) for at in span), end]
        between = (self._file.text[a:b] for a, b in zip(edges[::2], edges[1::2], strict=True))
        return "_".join("".join(text.split()) for text in between)

    def _meaning(self, node: ast.expr, terms: Mapping[ast.expr, Term]) -> Term | None:
        match node:
            case ast.Constant(value=int() | float() | None as value):
                return literal(value)
            case ast.BinOp(op=op) | ast.UnaryOp(op=op) | ast.Compare(ops=[op]):
                operation = OPERATORS.get(type(op))
                return named(Term(operation, (*terms.values(),))) if operation else None
            case ast.Attribute(attr="eps" | "tiny", value=ast.Call()):
                return replace(literal(_EPSILON), observed=_EPSILON)
            case ast.Call():
                return self._call(node, terms)
        return None

    def _call(self, node: ast.Call, terms: Mapping[ast.expr, Term]) -> Term | None:
        if any(isinstance(it, ast.Starred) for it in node.args) or any(
            keyword.arg is None for keyword in node.keywords
        ):
            return None
        keywords = {str(keyword.arg): terms[keyword.value] for keyword in node.keywords}
        given = [*terms.values()][: len(terms) - len(keywords)]
        path = _dotted(node.func)
        if len(path) == 1 and path[0] in self._helpers:
            return self._inline(self._helpers[path[0]], given, keywords)
        full = [*self.imports.get(path[0], path[0]).split("."), *path[1:]] if path else [""]
        name = node.func.attr if isinstance(node.func, ast.Attribute) else full[-1]
        if name == "epsilon" and full[0] in LIBRARIES:
            return literal(_EPSILON)
        if name == "log" and len(given) == 1 and given[0].key == literal(2).key:
            return literal(math.log(2))
        meaning = meaning_of(name, given, keywords)
        return meaning and named(meaning)

    def _inline(
        self, helper: ast.FunctionDef, given: Sequence[Term], keywords: Mapping[str, Term]
    ) -> Term | None:
        """What a helper returns, if it only assigns names and then returns."""
        *steps, last = helper.body[bool(ast.get_docstring(helper)) :] or [helper]
        parameters = [parameter.arg for parameter in helper.args.args]
        if len(self._inlined) >= _DEEPEST_HELPER or not isinstance(last, ast.Return):
            return None
        values: dict[str, Term] = {}
        self._inlined.append(values)
        try:
            defaults = [self._lift(default, {}) for default in helper.args.defaults]
            values |= zip(parameters[::-1], defaults[::-1], strict=False)
            values |= {**dict(zip(parameters, given, strict=False)), **keywords}
            for step in steps:
                match step:
                    case ast.Assign(targets=[ast.Name(id=name)], value=value):
                        values[name] = self._lift(value, {})
                    case _:
                        return None
            complete = last.value and {*parameters} <= values.keys()
            return self._lift(last.value, {}) if last.value and complete else None
        finally:
            self._inlined.pop()
