"""Turns rewritten expressions into the edits of a file, and touches nothing else in it."""

import ast
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence

from lossprobe.repair import forms
from lossprobe.repair.files import Edit, SourceFile
from lossprobe.repair.lift import Binding, Facts, Function, Lifter, Scope
from lossprobe.repair.printing import Printer, Unprintable, joined
from lossprobe.repair.rewriting import Rewriter
from lossprobe.repair.terms import Term

_LONGEST_REPEATED = 30  # characters; a longer expression that is needed twice gets a name


def _names(term: Term) -> Iterator[Binding]:
    return (part.value for part in term.walk() if part.operation == "name")


def _calls_unknown(term: Term) -> bool:
    """Such a call may be costly or random, so it must not run twice."""
    return any(
        isinstance(part.value.node, ast.Call) and not (part.meaning or part.value.moves)
        for part in term.walk()
        if part.operation == "source"
    )


class _FunctionPatch:
    def __init__(self, file: SourceFile, lifter: Lifter, printer: Printer, rewrite: Rewriter):
        self._file, self._printer, self._imports = file, printer, lifter.imports
        self._function = lifter.function
        self._rewritten = [
            (statement, term, printer.lowered(rewrite(term)))
            for statement, term in lifter.expressions
        ]
        self._unused = self._find_unused()
        self._temporaries: dict[object, str] = {}
        self._inserted: list[Edit] = []

    def _find_unused(self) -> dict[ast.stmt, Binding]:
        """The assignments that only rewritten expressions read."""
        before = {binding for _, old, _ in self._rewritten for binding in _names(old)}
        unused: dict[ast.stmt, Binding] = {}
        while True:
            live = (new for statement, _, new in self._rewritten if statement not in unused)
            found = {
                binding.statement: binding
                for binding in before - {binding for new in live for binding in _names(new)}
                if binding.statement
                and not binding.escapes
                and self._file.removal(binding.statement)
            }
            if len(found) == len(unused):
                return unused
            unused = found

    def _is_visible(self, binding: Binding, scope: Scope) -> bool:
        current = scope.get(binding.name)
        while current and current.statement in self._unused:
            current = current.previous
        return current is None or current is binding

    def _named(self, key: object, text: str, statement: ast.stmt, wanted: str) -> str:
        name = self._temporaries[key] = self._printer.fresh_name(wanted)
        indent = self._file.indent_of(statement) or ""
        self._inserted.append(self._file.insertion(statement.lineno, [f"{name} = {text}"], indent))
        return name

    def _text(self, term: Term, place: Term) -> str:
        """`place` is the source that holds it now."""
        here = place.value
        if term.operation == "name":
            if not self._is_visible(term.value, here.scope):
                raise Unprintable(term.value.name)
            return str(term.value.name)
        if term.operation != "source":
            self._name_repeated(term, place)
            known = self._temporaries.get((here.statement, term))
            return known or self._printer.text(
                term, self._imports, lambda it: self._text(it, place)
            )
        written = term.value
        if known := self._temporaries.get(written.node) or self._temporaries.get(
            (here.statement, term)
        ):
            return known
        if written.statement and written.statement is not here.statement:  # from a definition
            hidden = not all(self._is_visible(binding, here.scope) for binding in _names(term))
            if hidden or (_calls_unknown(term) and written.statement not in self._unused):
                if isinstance(written.node, ast.Name):
                    key, name = term.arguments[0].value, written.node.id
                    return self._temporaries.get(key) or self._named(
                        key, name, written.statement, f"raw_{name}"
                    )
                return self._named(
                    written.node, self._spliced(term, term), written.statement, "raw"
                )
        return self._spliced(term, term if self._is_within(term, place) else place)

    @staticmethod
    def _is_within(term: Term, place: Term) -> bool:
        inner, outer = term.value.site, place.value.site
        return bool(inner and outer.start <= inner.start and inner.end <= outer.end)

    def _name_repeated(self, term: Term, place: Term) -> None:
        statement = place.value.statement

        def parts(term: Term) -> Iterator[Term]:
            for argument in term.arguments:
                yield argument
                yield from () if argument.operation == "source" else parts(argument)

        for part, count in Counter(parts(term)).items():
            if count > 1 and statement and (statement, part) not in self._temporaries:
                text = self._text(part, place)
                if len(text) > _LONGEST_REPEATED or (_calls_unknown(part) and "(" in text):
                    self._named((statement, part), text, statement, "term")

    def _spliced(self, term: Term, place: Term) -> str:
        file, written = self._file, term.value
        pairs = sorted(
            zip(written.parts, term.arguments, strict=True), key=lambda it: file.span(it[0])
        )
        start, end = file.span(written.node)
        edges = [start, *(at for node, _ in pairs for at in file.span(node)), end]
        around = [file.text[a:b] for a, b in zip(edges[::2], edges[1::2], strict=True)]
        texts = [self._text(part, place) for _, part in pairs]
        changed = [text != file.segment(node) for text, (node, _) in zip(texts, pairs, strict=True)]
        return joined(around, texts, changed) if any(changed) else file.text[start:end]

    def edits(self, widened: Sequence[str], library: str) -> list[Edit]:
        """`widened` names the parameters to compute with in float32 at the least."""
        file, edits = self._file, list[Edit]()
        kept = [entry for entry in self._rewritten if entry[0] not in self._unused]
        for _, old, new in kept:  # a later expression may give a name to a part of an earlier one
            self._text(new, old)
        dtype = self._widen(widened, library, edits) if widened else None
        for statement, old, new in kept:
            text, node = self._text(new, old), old.value.node
            if dtype and isinstance(statement, ast.Return):
                cast = forms.WIDENINGS[library].cast
                text = self._printer.format(cast, [text, dtype], self._imports)
            if text != file.segment(node):
                edits.append(Edit(*file.span(node), text))
        return [*edits, *self._inserted, *filter(None, map(file.removal, self._unused))]

    def _widen(self, names: Sequence[str], library: str, edits: list[Edit]) -> str:
        function, widening = self._function, forms.WIDENINGS[library]
        assert isinstance(function, ast.FunctionDef)
        first = function.body[bool(ast.get_docstring(function))]
        if (indent := self._file.indent_of(first)) is None:
            raise Unprintable("a function on one line")

        def text(template: str, *parts: str) -> str:
            return self._printer.format(template, parts, self._imports)

        used = {node.id for node in ast.walk(function) if isinstance(node, ast.Name)}
        used |= {node.arg for node in ast.walk(function) if isinstance(node, ast.arg)}
        dtype, wide = (
            self._printer.fresh_name(it) if it in used else it for it in ("dtype", "wide")
        )
        common = text(widening.common, names[0], names[-1]) if names[1:] else f"{names[0]}.dtype"
        casts = [text(widening.cast, name, wide) for name in names]
        together = [f"{', '.join(names)} = {', '.join(casts)}"]
        apart = [f"{name} = {cast}" for name, cast in zip(names, casts, strict=True)]
        lines = [f"{dtype} = {common}", f"{wide} = {text(widening.wide, dtype)}"]
        lines += together if len(indent + together[0]) <= 100 else apart
        edits.append(self._file.insertion(first.lineno, lines, indent))
        return dtype


def first_line(statement: ast.stmt | ast.Lambda) -> int:
    return min(node.lineno for node in (statement, *getattr(statement, "decorator_list", ())))


def _above(file: SourceFile, statement: ast.stmt) -> int:
    """The line before which to add something, so that a statement keeps its comments."""
    line = first_line(statement)
    while line > 2 and file.lines[line - 2].startswith("#"):
        line -= 1
    return line


def patched(
    file: SourceFile,
    functions: Sequence[Lifter],
    library: str,
    rewrite: Rewriter,
    widened: Mapping[Function, Sequence[str]],
) -> bytes:
    """Raises `Unprintable`."""
    printer, edits = Printer(file, library), list[Edit]()
    for lifter in functions:
        patch = _FunctionPatch(file, lifter, printer, rewrite)
        edits += patch.edits(widened.get(lifter.function, ()), library)
    if not edits:
        return file.edited([])
    first = min(edit.start for edit in edits)
    holder = next(it for it in file.tree.body if file.span(it)[1] >= first)
    earlier = [
        it
        for it in file.tree.body[: file.tree.body.index(holder)]
        if isinstance(it, ast.Import | ast.ImportFrom)
    ]
    line = (earlier[-1].end_lineno or 0) + 1 if earlier else _above(file, holder)
    added = [file.insertion(line, sorted(printer.new_imports.values()))]
    step = next((it[0] for it in file.lines[holder.lineno :] if it[0] in " \t"), " ")
    for _, (head, *body) in printer.helpers.values():
        lines = [
            head,
            *(f"    {it}".replace("    ", "\t" if step == "\t" else "    ") for it in body),
        ]
        added.append(file.insertion(_above(file, holder), [*lines, "", ""]))
    return file.edited([*added, *edits])


def lifted(file: SourceFile, facts: Mapping[int, Facts]) -> list[Lifter]:
    """The functions that begin on the lines in `facts`, but none in another's expression."""
    found: list[Lifter] = []
    for node in ast.walk(file.tree):
        if isinstance(node, ast.FunctionDef) and first_line(node) in facts:
            found.append(Lifter(file, node, facts[first_line(node)]))
        elif isinstance(node, ast.Lambda) and node.lineno in facts:
            held = (part for it in found for _, term in it.expressions for part in term.walk())
            if not any(part.operation == "source" and part.value.node is node for part in held):
                found.append(Lifter(file, node, facts[node.lineno]))
    return found
