"""Writes new terms in a file's own library and imports."""

import ast
import re
import textwrap
from collections.abc import Callable, Mapping, Sequence

from lossprobe.repair import forms
from lossprobe.repair.files import SourceFile, imports_in
from lossprobe.repair.rewriting import CAREFUL, is_array
from lossprobe.repair.terms import OPERATORS, Term, applied, filled, literal, parsed

_DEFAULTS = re.compile(r", (dim|axis)=None(?!, keepdim=True)|, keepdims?=False")


class Unprintable(Exception):
    """The library has no form of an operation, or a value has no name where it is needed."""


def _tree(text: str) -> str | None:
    try:
        return ast.dump(ast.parse(f"({text}\n)"))
    except SyntaxError:
        return None


def joined(around: Sequence[str], parts: Sequence[str], changed: Sequence[bool] = ()) -> str:
    """Puts each part between two of `around`, in parentheses only where it needs them."""
    changed = changed or [True] * len(parts)
    pieces = [around[0]]
    for part, new, after in zip(parts, changed, around[1:], strict=True):
        pieces += [f"({part})" if new else part, after]
    meant = _tree("".join(pieces))
    for at in (2 * index + 1 for index, new in enumerate(changed) if new):
        before, part, after = pieces[at - 1], pieces[at][1:-1], pieces[at + 1]
        trials = [[before, part, after]]
        if before.endswith("(") and after.startswith(")") and "\n" not in part:
            trials.insert(0, [before[:-1], part, after[1:]])
        for trial in trials:
            if _tree("".join([*pieces[: at - 1], *trial, *pieces[at + 2 :]])) == meant:
                pieces[at - 1 : at + 2] = trial
                break
    return "".join(pieces)


class Printer:
    """For one file. It gathers the imports and helper functions that its text needs."""

    def __init__(self, file: SourceFile, library: str) -> None:
        self._calls, self._library = forms.CALLS.get(library, {}), library
        self._module_imports = imports_in(file.tree)
        self._taken = set(re.findall(r"\w+", file.text))
        self.new_imports: dict[str, str] = {}
        self.helpers: dict[str, tuple[str, list[str]]] = {}

    def fresh_name(self, wanted: str) -> str:
        names = (f"{wanted}{number or ''}" for number in range(len(self._taken) + 1))
        name = next(name for name in names if name not in self._taken)
        self._taken.add(name)
        return name

    def _spelled(self, full: str, imports: Mapping[str, str]) -> str:
        options = [
            name + full[len(meant) :]
            for name, meant in imports.items()
            if f"{full}.".startswith(f"{meant}.")
        ]
        if options:
            return min(options, key=len)
        module = next((it for it in forms.IMPORTS if full.startswith(f"{it}.")), full.split(".")[0])
        name, line = forms.IMPORTS.get(module, (module, f"import {module}"))
        self.new_imports[name] = line
        return name + full[len(module) :]

    def format(self, template: str, parts: Sequence[str], imports: Mapping[str, str]) -> str:
        template = re.sub(r"\$([\w.]+)", lambda it: self._spelled(it[1], imports), template)
        pieces = re.split(r"\{(\d)\}", template)
        chosen = [parts[int(index)] for index in pieces[1::2]]
        # Outside the parentheses that held it, a line break would end the statement.
        chosen = [ast.unparse(ast.parse(f"({it}\n)")) if "\n" in it else it for it in chosen]
        return joined(pieces[::2], chosen)

    def lowered(self, term: Term, helpers: bool = True) -> Term:
        """With only such operations as the library has, and calls to helpers."""
        arguments = [self.lowered(argument, helpers) for argument in term.arguments]
        operation, careful = term.operation, helpers and term.value == CAREFUL
        signed = any(argument.operation == "negative" for argument in arguments)
        if signed and operation == "source" and isinstance(term.value.node, ast.BinOp):
            operation = OPERATORS.get(type(term.value.node.op), "")
            if operation in ("add", "subtract", "multiply", "divide"):  # so that signs cancel
                return applied(operation, *arguments)
            operation = "source"
        if operation in ("source", "name", "literal", "variable", "keywords", "helper"):
            return term.with_arguments(arguments)
        helper, own = forms.HELPERS.get(operation), operation in self._calls
        plain = operation in forms.PLAIN and (
            operation != "softplus" or "log_sigmoid" in self._calls
        )
        if helper and ((careful and not helper.always) or not (own or plain)):
            return Term("helper", (*arguments,), operation)
        if operation == "negative" and "log_sigmoid" in self._calls:
            (inner,) = arguments
            if inner.operation == "softplus":
                return Term("log_sigmoid", (applied("negative", *inner.arguments),))
        needs_axis = (self._library, operation) == ("torch", "logsumexp")
        if needs_axis and arguments[1].key == literal(None).key:
            arguments[:2] = Term("flatten", (arguments[0],)), literal(0)
        if operation == "log" and not is_array(arguments[0]):  # torch.log takes no Python number
            operation = "log_number"
        if own or operation in forms.OPERATORS:
            return applied(operation, *arguments)
        if not plain:
            raise Unprintable(operation)
        form = filled(parsed(forms.PLAIN[operation]), dict(zip("xyz", arguments, strict=False)))
        return self.lowered(form, helpers=False)

    def text(self, term: Term, imports: Mapping[str, str], part_text: Callable[[Term], str]) -> str:
        """Of a lowered term that is not the user's own."""
        if term.operation in ("literal", "variable"):
            return str(term.value)
        arguments, keywords = [*term.arguments], [""] * len(term.arguments)
        if arguments and arguments[-1].operation == "keywords":
            rest = arguments.pop()
            arguments, keywords = [*arguments, *rest.arguments], [*keywords[1:], *rest.value]
        if term.operation == "negative" and arguments[0].operation in ("multiply", "divide"):
            first, second = arguments[0].arguments
            return part_text(Term(arguments[0].operation, (applied("negative", first), second)))
        if term.operation == "helper":
            template = f"{self._helper(term.value)}(...)"
        else:
            template = forms.OPERATORS.get(term.operation) or self._calls[term.operation]
        listed = ", ".join(f"{name}{'=' * bool(name)}{{{at}}}" for at, name in enumerate(keywords))
        text = self.format(template.replace("...", listed), [*map(part_text, arguments)], imports)
        return _DEFAULTS.sub("", text) if "keepdim" in template else text

    def _helper(self, operation: str) -> str:
        def text(term: Term) -> str:
            return self.text(term, self._module_imports, text)

        def line(neutral: str) -> str:
            head, code = re.split(r"(?<=return )|(?<== )|(?<=:)$", neutral, maxsplit=1)
            return head + (code and text(self.lowered(parsed(code), helpers=False)))

        if operation not in self.helpers:
            helper, name = forms.HELPERS[operation], self.fresh_name(f"_{operation}")
            body = map(line, textwrap.dedent(helper.body).strip().splitlines())
            lines = [f'"""{helper.summary}"""', *body]
            self.helpers[operation] = name, [f"def {name}({helper.parameters}):", *lines]
        return self.helpers[operation][0]
