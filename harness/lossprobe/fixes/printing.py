"""The source of a fix, ready to paste: a form, and just the names that it needs."""

import ast
import re
from pathlib import Path
from typing import NamedTuple

from lossprobe.extracting import standalone_source
from lossprobe.functions import Function, Params

LIBRARIES = ("numpy", "torch", "jax", "tensorflow")
_FOLDER = Path(__file__).parent
_ANNOTATION = re.compile(r": (Any|float \| None|float)( = )?| -> Any")


class Fix(NamedTuple):
    library: str
    name: str
    source: str


def fix_for(function: Function, params: Params, library: str, labels_first: bool = False) -> Fix:
    """In `library` if there is a fix for it, else in NumPy; `params` become its defaults."""
    library = library if library in LIBRARIES else "numpy"
    name = "weighted_bce_logits" if dict(params).get("pos_weight", 1) != 1 else function.module
    forms = re.sub(
        r"from lossprobe.*?\)\n", "", (_FOLDER / "forms.py").read_text(), count=1, flags=re.DOTALL
    )
    whole = _ANNOTATION.sub(
        lambda match: "=" if match[2] else "", f"{(_FOLDER / f'{library}.py').read_text()}\n{forms}"
    )
    source = standalone_source(name, whole)
    signature = next(line for line in source.splitlines() if line.startswith(f"def {name}("))
    changed = re.sub(r"\((\w+), labels", r"(labels, \1", signature) if labels_first else signature
    for parameter, value in params:
        changed = re.sub(rf"{parameter}=[^,)]+", f"{parameter}={value!r}", changed)
    if (library, name) == ("jax", "softmax_ce"):  # run eagerly, it compiles 80 steps for each shape
        changed = f"@jax.jit\n{changed}"
    return Fix(library, name, _without_unused_imports(source.replace(signature, changed)))


def _without_unused_imports(source: str) -> str:
    used = {node.id for node in ast.walk(ast.parse(source)) if isinstance(node, ast.Name)}
    return re.sub(
        r"(?m)^(from \S+ import )([\w, ]*\w).*",
        lambda match: match[1] + ", ".join(each for each in match[2].split(", ") if each in used),
        source,
    )
