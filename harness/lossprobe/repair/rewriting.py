"""Applies the rules to an expression, at those of its sites that a trial has switched on."""

import functools
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from lossprobe.repair import rules
from lossprobe.repair.matching import Matcher
from lossprobe.repair.terms import Term, applied, factors, literal, negated, summands, total

OFF, PLAIN, CAREFUL = range(3)
"""How a site is written: as it was, with the library's own operations, or with longer forms."""
_LARGEST_GUARD = 1e-3  # as for the guards of a captured graph
_MOST_STEPS = 24  # rules on the results of rules; none of ours cycle, but names can nest deep
_WRITTEN_OUT = "written out"
_POLES = ("log", "log1p", "arctanh", "binary_cross_entropy")


class Site(NamedTuple):
    """An expression that some rule rewrites."""

    file: str
    start: int
    end: int
    rule: str = ""
    """For a rule at a singularity, its pattern."""


@dataclass
class Change:
    """What was done at a site."""

    lines: set[int]
    """Those of the expression and of the definitions that it reads."""
    notes: set[str] = field(default_factory=set)
    removes_guard: bool = False


def _logarithm(term: Term) -> Term | None:
    """A better form of `log(term)`, if it has one."""
    whole = Term("log", (term,))
    for rule in rules.LOGARITHMS:
        if found := _MATCHER.rewritten(whole, rule.pattern, rule.result):
            return found
    moved = term.resolved
    if moved.operation == "source" and moved.value.moves and _has_logarithm(moved.arguments[0]):
        return moved.with_arguments([Term("log", moved.arguments[:1]), *moved.arguments[1:]])
    return None


@functools.lru_cache(maxsize=4096)
def _has_logarithm(term: Term) -> bool:
    return _logarithm(term) is not None


def _is_mask(term: Term) -> bool:
    return term.observed == "bool" or term.resolved.observed == "bool"


def _is_log_probability(term: Term) -> bool:
    term = term.resolved
    if term.operation in ("log_softmax", "softplus"):
        return True
    passes = term.operation in ("negative", "add", "subtract", "sum", "mean")
    if passes or (term.operation == "source" and term.value.moves):
        return any(map(_is_log_probability, term.arguments))
    return False


def _has_floor(term: Term) -> bool:
    term = term.resolved
    return term.operation == "maximum" and any((it.number or 0) > 0 for it in term.arguments)


def is_array(term: Term) -> bool:
    """Whether it depends on anything that was not seen to be a Python number."""
    term = term.resolved
    if term.operation == "literal" or term.number is not None:
        return False
    return (
        isinstance(term.observed, str) or not term.arguments or any(map(is_array, term.arguments))
    )


_MATCHER = Matcher(
    {
        "e": _has_logarithm,
        "f": _has_logarithm,
        "u": lambda term: _has_logarithm(Term("add", (literal(1), term))),
        "m": _is_mask,
        "c": lambda term: term.number == 0 and term.resolved.operation != "literal",
        "g": lambda term: (term.number or 0) > 0 and bool((term.number or 0) % 1),
        "v": is_array,
        "s": lambda term: is_array(term) and not factors(term).negative,
        "w": lambda term: is_array(term) and not _has_floor(term),
        "y": _is_log_probability,
    }
)


def named(term: Term) -> Term:
    """The operation that the term spells out, if any, so that rules need know only that."""
    for table, mark in ((rules.SPELLINGS, None), (rules.NAMES, _WRITTEN_OUT)):
        for rule in table:
            if found := _MATCHER.rewritten(term, rule.pattern, rule.result):
                return replace(found, value=mark)
    return term


def _without_guards(term: Term, removed: list[Term]) -> Term:
    """Without the tiny constants and clamps on its way down to an exponential."""

    def is_guard(bound: Term, ends: Collection[float]) -> bool:
        size = bound.number
        return size is not None and any(0 < abs(abs(size) - end) <= _LARGEST_GUARD for end in ends)

    resolved, before = term.resolved, len(removed)
    if resolved.operation in ("maximum", "minimum"):
        kept, bound = sorted(resolved.arguments, key=lambda it: it.number is not None)
        if is_guard(bound, (0, 1)) or (resolved.operation == "minimum" and bound.number == 1):
            removed.append(bound)
            return _without_guards(kept, removed)
    if resolved.operation in ("add", "subtract"):
        parts = []
        for part in summands(term):
            if is_guard(part, (0, 1)):
                removed.append(part)
                part = literal(round(part.number or 0))
            parts.append(_without_guards(part, removed))
        bare = total(parts)
    elif resolved.operation in ("negative", "multiply", "divide", "power", "where", "sum", "mean"):
        bare = resolved.with_arguments([_without_guards(it, removed) for it in resolved.arguments])
    elif resolved.operation == "source" and resolved.value.moves:
        first, *others = resolved.arguments
        bare = resolved.with_arguments([_without_guards(first, removed), *others])
    else:
        return term
    return bare if len(removed) > before else term


def _first_identity(term: Term) -> Term | None:
    """A rule that would match one of its parts as well is left to that part."""
    if term.resolved.value == _WRITTEN_OUT:
        return replace(term.resolved, value=None)
    if term.resolved.operation == "log" and (found := _logarithm(term.resolved.arguments[0])):
        return found
    if term.operation == "source" and term.meaning and term.meaning.operation == "divide":
        inner, base = term.meaning.arguments  # as log2 means
        if inner.operation == "log" and (found := _logarithm(inner.arguments[0])):
            return applied("divide", found, base)
    for rule in rules.IDENTITIES:
        found = _MATCHER.rewritten(term, rule.pattern, rule.result, partly=True)
        parts = (_MATCHER.rewritten(it, rule.pattern, rule.result, True) for it in term.arguments)
        if found and not (term.operation == "source" and any(parts)):
            return found
    return None


def _is_name(term: Term) -> bool:
    """Its definition is rewritten where that stands."""
    return "name" in (term.operation, term.meaning and term.meaning.operation)


def _lines_read(term: Term, seen: set[Term]) -> set[int]:
    lines = set()
    for part in term.walk():
        if part not in seen:
            seen.add(part)
            lines |= set(part.value.lines) if part.operation == "source" else set()
            lines |= _lines_read(part.meaning, seen) if part.meaning else set()
    return lines


class Rewriter:
    def __init__(self, levels: Mapping[Site, int], kinds: Collection[str]) -> None:
        """A site that `levels` lacks is careful. `kinds` are those of the findings to mend."""
        self._levels = levels
        self._singular = [rule for rule, own in rules.AT_SINGULARITIES.items() if {*own} & {*kinds}]
        self.changes: dict[Site, Change] = {}

    def __call__(self, term: Term) -> Term:
        return self._off_singularities(self._improved(term, None, 0), term)

    def _change(self, site: Site, origin: Term) -> Change:
        return self.changes.setdefault(site, Change(_lines_read(origin, set())))

    def _improved(self, term: Term, origin: Term | None, steps: int) -> Term:
        """`origin` is the source that a rule made this term from."""
        if _is_name(term) or steps > _MOST_STEPS:
            return term
        origin = term if term.operation == "source" and term.value.site else origin
        for parts_done in (False, True):
            if origin and (found := self._step(term, origin)):
                return self._improved(found, origin, steps + 1)
            parts = (
                () if parts_done else [self._improved(it, origin, steps) for it in term.arguments]
            )
            if parts_done or term is (term := term.with_arguments(parts)):
                break
        if origin and term.operation != "source" and term.arguments and term.value is None:
            return replace(term, value=self._levels.get(origin.value.site, CAREFUL))
        return term

    def _step(self, term: Term, origin: Term) -> Term | None:
        site, resolved, removed = origin.value.site, term.resolved, list[Term]()
        if self._levels.get(site) == OFF or not is_array(term):
            return None
        found = None
        if resolved.operation in _POLES:
            first, *others = resolved.arguments
            bare = _without_guards(first, removed)
            behind = resolved.operation not in ("log", "log1p") or _has_logarithm(
                bare if resolved.operation == "log" else applied("add", literal(1), bare)
            )
            if removed and behind:
                found = _first_identity(resolved.with_arguments([bare, *others]))
        if found:
            sizes = ", ".join(dict.fromkeys(f"{bound.number:.9g}" for bound in removed))
            self._change(site, origin).removes_guard = True
            self._change(site, origin).notes.add(
                f"It removes a guard ({sizes}), which changes the function where the guard acted."
            )
        elif found := _first_identity(term):
            self._change(site, origin)
        return found

    def _off_singularities(self, term: Term, origin: Term) -> Term:
        origin = term if term.operation == "source" and term.value.site else origin
        term = term.with_arguments([self._off_singularities(it, origin) for it in term.arguments])
        if origin.operation != "source" or not origin.value.site:
            return term
        if _is_name(term) or (term.meaning and term.meaning.operation == "source"):
            return term
        for rule in self._singular:
            site = origin.value.site._replace(rule=rule.pattern)
            signed = term.resolved.operation == "multiply" and factors(term).negative
            found = _MATCHER.rewritten(negated(term) if signed else term, rule.pattern, rule.result)
            if found and self._levels.get(site) != OFF:
                self._change(site, origin).notes.update(filter(None, [rule.note]))
                return applied("negative", found) if signed else found
        return term
