"""Expressions as a graph in which each part knows both how it was written and what it means."""

import ast
import functools
import operator
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

OPERATORS: dict[type[ast.AST], str] = {
    ast.Add: "add",
    ast.Sub: "subtract",
    ast.Mult: "multiply",
    ast.Div: "divide",
    ast.Pow: "power",
    ast.USub: "negative",
    ast.BitAnd: "both",
    ast.Eq: "equal",
    ast.Gt: "greater",
    ast.GtE: "at_least",
    ast.Lt: "less",
    ast.LtE: "at_most",
}
_ARITHMETIC: dict[str, Any] = {
    "add": operator.add,
    "subtract": operator.sub,
    "multiply": operator.mul,
    "divide": operator.truediv,
    "negative": operator.neg,
}


@dataclass(frozen=True, eq=False)
class Term:
    """An operation on terms, or one of these:

    - "literal": `value` is a number, a boolean or None;
    - "name": `value` is the assignment that it reads;
    - "source": an expression of the user's, whose `arguments` are its parts as written;
    - "variable": in a rule, what `value` names.
    """

    operation: str
    arguments: tuple[Term, ...] = ()
    value: Any = None
    meaning: Term | None = None
    """Of a name or of source, where it is known."""
    observed: float | str | None = None
    """What a run showed: a Python number, or that it is an array of "float", "int" or "bool"."""

    @functools.cached_property
    def resolved(self) -> Term:
        return self.meaning.resolved if self.meaning else self

    @functools.cached_property
    def key(self) -> int:
        """Equal for terms that differ only in names, and in the order of sums and products."""
        if len(parts := summands(self)) > 1:
            return hash(("sum", *sorted(part.key for part in parts)))
        negative, above, below = factors(self)
        if negative or below or len(above) != 1:
            return hash((negative, *((*sorted(it.key for it in side),) for side in (above, below))))
        term = above[0].resolved
        leaf = term.operation in ("literal", "name", "source", "variable", "keywords")
        return hash((term.operation, term.value if leaf else 0, *(it.key for it in term.arguments)))

    @functools.cached_property
    def number(self) -> float | None:
        """Its value in the observed run, if that was a Python number."""
        term = self.resolved
        if term.operation == "literal":
            return None if term.value is None else float(term.value)
        parts = [argument.number for argument in term.arguments]
        if term.operation in _ARITHMETIC and None not in parts and 0 not in parts[1:]:
            return float(_ARITHMETIC[term.operation](*parts))
        return term.observed if isinstance(term.observed, float) else None

    def with_arguments(self, arguments: Sequence[Term]) -> Term:
        """Itself, if they are the same."""
        changes = {
            old: new for old, new in zip(self.arguments, arguments, strict=True) if old is not new
        }
        if not changes:
            return self
        meaning = self.meaning and _substituted(self.meaning, changes)
        return replace(self, arguments=(*arguments,), meaning=meaning)

    def walk(self) -> Iterator[Term]:
        """As it would be printed, so not into the definitions of names."""
        yield self
        for argument in self.arguments:
            yield from argument.walk()


def _substituted(term: Term, changes: Mapping[Term, Term]) -> Term:
    if term in changes:
        return changes[term]
    return term.with_arguments([_substituted(argument, changes) for argument in term.arguments])


def literal(value: float | None) -> Term:
    return Term("literal", value=value)


def _is_literal(term: Term, value: float) -> bool:
    return term.resolved.operation == "literal" and term.resolved.value == value


def negated(term: Term) -> Term:
    resolved = term.resolved
    if resolved.operation == "negative":
        return resolved.arguments[0]
    if resolved.operation == "literal" and resolved.value is not None:
        return literal(-resolved.value)
    if resolved.operation in ("multiply", "divide") and (parts := factors(term)).negative:
        return product(parts._replace(negative=False))
    return Term("negative", (term,))


def summands(term: Term) -> list[Term]:
    resolved = term.resolved
    if resolved.operation in ("add", "subtract"):
        first, second = map(summands, resolved.arguments)
        return [*first, *(second if resolved.operation == "add" else map(negated, second))]
    if resolved.operation == "negative" and len(inner := summands(resolved.arguments[0])) > 1:
        return [*map(negated, inner)]
    return [term]


class Factors(NamedTuple):
    negative: bool
    above: list[Term]
    below: list[Term]


def factors(term: Term) -> Factors:
    resolved = term.resolved
    if resolved.operation in ("multiply", "divide"):
        first, second = map(factors, resolved.arguments)
        above, below = second[1:] if resolved.operation == "multiply" else second[:0:-1]
        return Factors(first.negative != second.negative, first.above + above, first.below + below)
    if resolved.operation == "negative" or (
        resolved.operation == "literal" and (resolved.value or 0) < 0
    ):
        inner = factors(negated(term))
        return inner._replace(negative=not inner.negative)
    return Factors(False, [] if _is_literal(term, 1) else [term], [])


def total(parts: Sequence[Term]) -> Term:
    kept = [part for part in parts if not _is_literal(part, 0)] or [literal(0)]
    return functools.reduce(lambda left, right: applied("add", left, right), kept)


def product(parts: Factors) -> Term:
    above = [part for part in parts.above if not _is_literal(part, 1)] or [literal(1)]
    result = functools.reduce(lambda left, right: applied("multiply", left, right), above)
    result = functools.reduce(
        lambda left, right: applied("divide", left, right), parts.below, result
    )
    return applied("negative", result) if parts.negative else result


def applied(operation: str, *arguments: Term, value: Any = None) -> Term:
    """With signs gathered in front, as a person would write it."""
    signs = [argument.operation == "negative" for argument in arguments]
    bare = [one.arguments[0] if sign else one for one, sign in zip(arguments, signs, strict=True)]
    if operation == "negative" and (arguments[0].operation == "source" or signs[0]):
        inner = arguments[0].meaning or arguments[0]
        if inner.operation == "negative":
            return inner.arguments[0]
    if operation in ("add", "subtract") and signs[1]:
        return Term("subtract" if operation == "add" else "add", (arguments[0], bare[1]))
    if operation in ("multiply", "divide") and any(signs):
        plain = Term(operation, (*bare,))
        return plain if all(signs) else Term("negative", (plain,))
    if operation == "both" and arguments[0].key == arguments[1].key:
        return arguments[0]
    return Term(operation, arguments, value)


@functools.cache
def parsed(text: str) -> Term:
    """One side of a rule, or a form."""

    def read(node: ast.AST) -> Term:
        match node:
            case ast.Constant(value=value):
                return Term("literal", value=value)
            case ast.Name(id=name):
                return Term("variable", value=name)
            case ast.Call(func=ast.Name(id=name), args=arguments):
                return Term(name, (*map(read, arguments),))
            case ast.UnaryOp(op=op, operand=operand):
                return Term(OPERATORS[type(op)], (read(operand),))
            case ast.BinOp(left, op, right) | ast.Compare(left, [op], [right]):
                return Term(OPERATORS[type(op)], (read(left), read(right)))
        raise ValueError(f"{ast.unparse(node)} cannot stand in a rule")

    return read(ast.parse(text, mode="eval").body)


def filled(pattern: Term, values: Mapping[str, Term]) -> Term:
    if pattern.operation == "variable":
        return values.get(pattern.value, pattern)
    arguments = (filled(argument, values) for argument in pattern.arguments)
    return applied(pattern.operation, *arguments, value=pattern.value)
