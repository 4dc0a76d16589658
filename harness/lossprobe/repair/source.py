"""The source of a fix, ready to paste: a form, and just the names that it needs."""

import ast
import re
from pathlib import Path
from typing import NamedTuple

from lossprobe.catalog import stable
from lossprobe.catalog.functions import Function, Params
from lossprobe.loading.definitions import standalone_source
from lossprobe.measure.case import Prepared

LIBRARIES = ("numpy", "torch", "jax", "tensorflow")
_LONG_FORMS = ("softmax_ce", "compensated_focal")  # eager JAX compiles each step for each shape
_COMPILED_BY_XLA = "@tf.function(jit_compile=True)  # uncompiled, a power loses gamma / 3 ULP"
_FOLDER = Path(stable.__file__).parent
_ANNOTATION = re.compile(r": (Any|float \| None|float)( = )?| -> Any")


class Style(NamedTuple):
    """How the candidate is called and scaled, which its fix must keep."""

    labels_first: bool = False
    label_types: frozenset[str] = frozenset({"float"})
    scale: float = 1.0


_AS_FLOATS = {
    frozenset({"float"}): "labels",
    frozenset({"int"}): "narrow(labels, {})",
    frozenset({"sign"}): "narrow(labels > 0, {})",
    frozenset({"index"}): "one_hot(labels, {})",
    frozenset({"float", "index"}): "one_hot(labels, {0}) if labels.ndim < {0}.ndim else labels",
}


class Fix(NamedTuple):
    library: str
    name: str
    source: str


def fix_for(function: Function, params: Params, library: str, style: Style = Style()) -> Fix:  # noqa: B008
    """In `library` if there is a fix for it, else in NumPy; `params` become its defaults."""
    library = library if library in LIBRARIES else "numpy"
    name = stable.form_for(function.module, dict(params))
    forms = re.sub(
        r"from lossprobe.*?\)\n", "", (_FOLDER / "forms.py").read_text(), count=1, flags=re.DOTALL
    )
    whole = _ANNOTATION.sub(
        lambda match: "=" if match[2] else "", f"{(_FOLDER / f'{library}.py').read_text()}\n{forms}"
    )
    if style._replace(labels_first=False) != Style():
        whole = _wrapped(name, whole, style)
    source = standalone_source(name, whole)
    found, changed = _signature(name, source)
    if style.labels_first:
        changed = re.sub(r"\((\w+), labels", r"(labels, \1", changed)
    for parameter, value in params:
        changed = re.sub(rf"{parameter}=[^,)]+", f"{parameter}={value!r}", changed)
    if library == "jax" and name in _LONG_FORMS:
        changed = f"@jax.jit\n{changed}"
    if library == "tensorflow" and name == "compensated_focal":
        changed = f"{_COMPILED_BY_XLA}\n{changed}"
    return Fix(library, name, _without_unused_imports(source.replace(found, changed)))


def _signature(name: str, source: str) -> tuple[str, str]:
    """As it is written, and on one line."""
    (found,) = re.findall(rf"^def {name}\(.*?\):", source, re.MULTILINE | re.DOTALL)
    return found, " ".join(found.split()).replace("( ", "(").replace(" )", ")")


def _wrapped(name: str, source: str, style: Style) -> str:
    """With the form renamed, and a function in its place that converts the labels and scales."""
    found, signature = _signature(name, source)
    first, *rest = re.findall(r"[(,] ?(\w+)", signature)
    labels = _AS_FLOATS[style.label_types].format(first)
    arguments = ", ".join(
        [first, *(labels if parameter == "labels" else parameter for parameter in rest)]
    )
    factor = {1.0: "", -1.0: "-"}.get(style.scale, f"{style.scale!r} * ")
    plain = source.replace(found, found.replace(name, f"plain_{name}", 1))
    return f"{plain}\n\n{signature}\n    return {factor}plain_{name}({arguments})\n"


def _without_unused_imports(source: str) -> str:
    used = {node.id for node in ast.walk(ast.parse(source)) if isinstance(node, ast.Name)}
    return re.sub(
        r"(?m)^(from \S+ import )([\w, ]*\w).*",
        lambda match: match[1] + ", ".join(name for name in match[2].split(", ") if name in used),
        source,
    )


def fix_of(prepared: Prepared) -> Fix | None:
    """None where no form takes the candidate's labels, or means the same by them."""
    case, expected, convention = prepared.case, prepared.case.expected, prepared.case.convention
    labels = {path.case.convention.label_type for path in prepared.paths}
    if not expected.function.catalogued or "dataset" in labels or prepared.untested:
        return None
    sign = -1 if convention.negated != case.candidate.hints.log_likelihood else 1
    style = Style(convention.labels_first, frozenset(labels), sign * expected.scale)
    return fix_for(expected.function, expected.params, prepared.traits.library, style)
