"""Matches a rule's pattern to a term, whatever the order and grouping of its sums and products."""

from collections.abc import Callable, Iterator, Mapping, Sequence

from lossprobe.repair.terms import (
    Factors,
    Term,
    factors,
    filled,
    negated,
    parsed,
    product,
    summands,
    total,
)

type Bound = Mapping[str, Term]
_SUMS, _PRODUCTS = ("add", "subtract"), ("multiply", "divide")


class Matcher:
    def __init__(self, conditions: Mapping[str, Callable[[Term], bool]]) -> None:
        """A variable that `conditions` names takes one term, which must meet it."""
        self._conditions = conditions

    def rewritten(self, term: Term, pattern: str, result: str, partly: bool = False) -> Term | None:
        """With `partly`, the pattern may be some of a sum's terms, or of a product's factors."""
        left, right = parsed(pattern), parsed(result)
        if partly and left.operation in _SUMS:
            for sign in (lambda it: it, negated):
                parts = [*map(sign, summands(term))]
                for bound, rest in self._among(summands(left), parts, {}, True):
                    return total([*map(sign, rest), sign(filled(right, bound))])
        elif partly and left.operation in _PRODUCTS:
            for bound, others in self._product(left, factors(term), {}):
                return product(others._replace(above=[*others.above, filled(right, bound)]))
        return next((filled(right, bound) for bound in self._match(left, term, {})), None)

    def _match(self, pattern: Term, term: Term, bound: Bound) -> Iterator[Bound]:
        operation, resolved = pattern.operation, term.resolved
        if operation == "variable":
            if pattern.value in bound:
                yield from [bound] * (bound[pattern.value].key == term.key)
            elif self._conditions.get(pattern.value, bool)(term):
                yield {**bound, pattern.value: term}
        elif operation == "literal":
            yield from [bound] * (pattern.key == term.key)
        elif operation == "negative":
            yield from self._match(pattern.arguments[0], negated(term), bound)
        elif operation in _SUMS:
            found = self._among(summands(pattern), summands(term), bound, True)
            yield from (bound for bound, rest in found if not rest)
        elif operation in _PRODUCTS:
            matches = self._product(pattern, factors(term), bound)
            yield from (bound for bound, rest in matches if not any(rest))
        elif (operation, resolved.operation) == ("power", "multiply"):
            first, second = resolved.arguments
            if first.key == second.key and pattern.arguments[1].value == 2:
                yield from self._match(pattern.arguments[0], first, bound)
        elif operation == resolved.operation and len(pattern.arguments) == len(resolved.arguments):
            yield from self._in_order(pattern.arguments, resolved.arguments, bound)
            if operation in ("maximum", "minimum"):
                yield from self._in_order(pattern.arguments, resolved.arguments[::-1], bound)

    def _in_order(
        self, patterns: Sequence[Term], terms: Sequence[Term], bound: Bound
    ) -> Iterator[Bound]:
        if not patterns:
            yield bound
            return
        for more in self._match(patterns[0], terms[0], bound):
            yield from self._in_order(patterns[1:], terms[1:], more)

    def _product(
        self, pattern: Term, given: Factors, bound: Bound
    ) -> Iterator[tuple[Bound, Factors]]:
        wanted = factors(pattern)
        for first, below in self._among(wanted.below, given.below, bound, False):
            for second, above in self._among(wanted.above, given.above, first, False):
                yield second, Factors(wanted.negative != given.negative, above, below)

    def _plain_variable(self, pattern: Term) -> str | None:
        bare = pattern.arguments[0] if pattern.operation == "negative" else pattern
        plain = bare.operation == "variable" and bare.value not in self._conditions
        return bare.value if plain else None

    def _among(
        self, patterns: list[Term], terms: list[Term], bound: Bound, adding: bool
    ) -> Iterator[tuple[Bound, list[Term]]]:
        """Each pattern takes a term, but a last plain variable takes all that are left."""
        if not patterns:
            yield bound, terms
            return

        def rank(pattern: Term) -> int:
            name = self._plain_variable(pattern)
            return 0 if name is None else 1 if name in bound else 2

        if sum(rank(pattern) != 1 for pattern in patterns) > len(terms):
            return  # before a condition is asked of the very term that is being matched
        first, *others = sorted(patterns, key=rank)
        if rank(first) == 1:
            value, rest = filled(first, bound), [*terms]
            split = factors(value)
            whole = split.negative or bool(split.below)
            for part in summands(value) if adding else [value] if whole else split.above:
                if (same := next((it for it in rest if it.key == part.key), None)) is None:
                    return
                rest.remove(same)
            yield from self._among(others, rest, bound, adding)
        elif rank(first) == 2 and not others and terms:
            joined = total(terms) if adding else product(Factors(False, terms, []))
            yield from ((more, []) for more in self._match(first, joined, bound))
        else:
            for at, term in enumerate(terms):
                for more in self._match(first, term, bound):
                    yield from self._among(others, terms[:at] + terms[at + 1 :], more, adding)
