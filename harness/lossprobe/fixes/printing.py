"""The source of a fix, ready to paste: a form, and just the names that it needs."""

import ast
import re
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

from lossprobe.extracting import standalone_source
from lossprobe.functions import Function, Params

LIBRARIES = ("numpy", "torch", "jax", "tensorflow")
_MILD_GAMMAS = (0, 0.5, 1, 1.5, 2)  # exact in every format, and small enough for the budget
_LONG_FORMS = ("softmax_ce", "compensated_focal")  # eager JAX compiles each step for each shape
_COMPILED_BY_XLA = "@tf.function(jit_compile=True)  # uncompiled, a power loses gamma / 3 ULP"
_FOLDER = Path(__file__).parent
_ANNOTATION = re.compile(r": (Any|float \| None|float)( = )?| -> Any")


class Fix(NamedTuple):
    library: str
    name: str
    source: str


def form_for(module: str, params: Mapping[str, float | None]) -> str:
    """The name of the shortest form that is accurate with these parameters."""
    if params.get("pos_weight", 1) != 1:
        return "weighted_bce_logits"
    return module if params.get("gamma", 0) in _MILD_GAMMAS else "compensated_focal"


def fix_for(function: Function, params: Params, library: str, labels_first: bool = False) -> Fix:
    """In `library` if there is a fix for it, else in NumPy; `params` become its defaults."""
    library = library if library in LIBRARIES else "numpy"
    name = form_for(function.module, dict(params))
    forms = re.sub(
        r"from lossprobe.*?\)\n", "", (_FOLDER / "forms.py").read_text(), count=1, flags=re.DOTALL
    )
    whole = _ANNOTATION.sub(
        lambda match: "=" if match[2] else "", f"{(_FOLDER / f'{library}.py').read_text()}\n{forms}"
    )
    source = standalone_source(name, whole)
    (found,) = re.findall(rf"^def {name}\(.*?\):", source, re.MULTILINE | re.DOTALL)
    signature = " ".join(found.split()).replace("( ", "(").replace(" )", ")")
    changed = re.sub(r"\((\w+), labels", r"(labels, \1", signature) if labels_first else signature
    for parameter, value in params:
        changed = re.sub(rf"{parameter}=[^,)]+", f"{parameter}={value!r}", changed)
    if library == "jax" and name in _LONG_FORMS:
        changed = f"@jax.jit\n{changed}"
    if library == "tensorflow" and name == "compensated_focal":
        changed = f"{_COMPILED_BY_XLA}\n{changed}"
    return Fix(library, name, _without_unused_imports(source.replace(found, changed)))


def _without_unused_imports(source: str) -> str:
    used = {node.id for node in ast.walk(ast.parse(source)) if isinstance(node, ast.Name)}
    return re.sub(
        r"(?m)^(from \S+ import )([\w, ]*\w).*",
        lambda match: match[1] + ", ".join(each for each in match[2].split(", ") if each in used),
        source,
    )
