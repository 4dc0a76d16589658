"""Finds the losses in source files by reading them."""

import ast
import contextlib
import fnmatch
import re
import warnings
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from lossprobe.backends import FRAMEWORKS
from lossprobe.errors import LossprobeError
from lossprobe.loading.cells import Statements, notebook_cells, script_cells
from lossprobe.loading.scripts import does_work
from lossprobe.scanning.files import File, files_of, module_path
from lossprobe_reports.model import Skipped

_MOST_BYTES = 64 << 20  # a notebook's pictures count
_NAMES = (
    "loss(es)?|criterion|objective$|cross_?entropy|xent|nll|bce|mse|^mae|elbo|huber|hinge|log_?cosh"
    "|kl_?div(ergence)?|(kl|js)d|divergence|(squared|absolute|logarithmic|percentage)_error"
    "|log_?(likelihood|prob)|deviance|info_?nce|nt_?xent"
)
_IS_NAMED = re.compile(f"(^|_)({_NAMES})(_|$|\\d)")
_MAY_HOLD_ONE = re.compile(
    f"(def|class) [^:]*({re.sub(r'_[?]?', '.?', re.sub('[$^]', '', _NAMES))})".encode()
)
_OF_LOSSES = re.compile(r"(^|_)(loss(es)?|criteri(on|a|ons)|objectives?)(_|$)")
_HANDLES = re.compile(
    "(make|build|create|plot|print|save|load|test|validate|check|register|update|track|is|has|set"
    "|can|resolve|init|add|reset|show|parse|setup|configure|select|log_(train|val|loss)|(de)?serialize)(_|$)"
    r"|.*(_(config|output|outputs|type|name|names|history|meter|tracker|callback|logger|mixin|hook"
    "|matcher|weighting|dict|metrics|fallback|helper|wrapper|arguments|scale|scaler|reduction|weights?|mask|param|params)$|_validation|_format)"
)
_CALLS = ("forward", "__call__", "call")
_NO_ARRAY = re.compile(r"(str|int|bool|dict|list|tuple|Callable|Path)\b", re.IGNORECASE)
_PREDICTION = re.compile("pred|logit|input|output|score|prob|target|label|true|^[xyz]$")

type _Function = ast.FunctionDef | ast.Lambda


class Loss(NamedTuple):
    file: File
    name: str
    place: str
    """file.py:line, or notebook.ipynb[cell 3]:line."""
    in_script: bool
    """Whether importing its file would start work, such as training."""
    frameworks: tuple[str, ...]
    is_metric: bool
    """Whether it says that it is one, so that it need have no gradient."""

    @property
    def spec(self) -> str:
        return f"{self.file.where}:{self.name}"


@dataclass
class Found:
    losses: list[Loss] = field(default_factory=list)
    unread: list[Skipped] = field(default_factory=list)
    """The files that may hold a loss, and cannot be read."""
    files: int = 0


def discover(targets: Sequence[str], excluded: Sequence[str] = ()) -> Found:
    """`excluded` are patterns for a file, a folder, a loss's name, or both as in file.py:name."""

    def is_excluded(file: File, name: str = "") -> bool:
        paths = [Path(file.where), *Path(file.where).parents[:-1]]
        texts = (
            [name, f"{file.where}:{name}"] if name else [*map(str, paths), *Path(file.where).parts]
        )
        patterns = (pattern.removeprefix("./").removesuffix("/") for pattern in excluded)
        return any(fnmatch.fnmatchcase(text, pattern) for pattern in patterns for text in texts)

    found, losses = Found(), dict[str, Loss]()
    for file in dict.fromkeys(file for target in targets for file in files_of(target)):
        if is_excluded(file):
            continue
        found.files += 1
        try:
            own = [*_losses_in(file), *(_exported(file) if file.module in targets else ())]
        except (
            OSError,
            SyntaxError,
            ValueError,
            RecursionError,
            MemoryError,
            LossprobeError,
        ) as error:
            cause = getattr(error, "strerror", None) or error
            found.unread.append(Skipped(file.where, f"it cannot be read: {cause}"))
            continue
        losses |= {one.spec: one for one in own if not is_excluded(one.file, one.name)}
    found.losses = [*losses.values()]
    if not found.losses and not found.unread:
        raise LossprobeError(
            f"no loss was found in {', '.join(targets)} ({found.files:,} files read); to check "
            "code of another name, use `lossprobe check file.py:name`"
        )
    return found


def _words(name: str) -> str:
    return re.sub(r"(?<=[a-z0-9])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z])", "_", name).lower()


def _is_named(name: str) -> bool:
    words = _words(name).strip("_")
    return bool(_IS_NAMED.search(words)) and not _HANDLES.match(words)


def _cells(file: File) -> list[Statements]:
    if file.path.stat().st_size > _MOST_BYTES:
        raise LossprobeError(f"it is over the limit of {_MOST_BYTES >> 20} MiB")
    named = _of_losses(file) or file.path.suffix == ".ipynb"
    if not named and not _MAY_HOLD_ONE.search(file.path.read_bytes().lower()):
        return []
    with warnings.catch_warnings(action="ignore"):
        return (notebook_cells if file.path.suffix == ".ipynb" else script_cells)(file.path)


def _of_losses(file: File) -> bool:
    return any(_OF_LOSSES.search(name.lower()) for name in (file.path.stem, file.path.parent.name))


def _losses_in(file: File) -> Iterator[Loss]:
    cells = _cells(file)
    statements = [statement for _, body in cells for statement in _top_level(body)]
    imported = {
        (getattr(node, "module", None) or alias.name).partition(".")[0]
        for node in statements
        if isinstance(node, ast.Import | ast.ImportFrom)
        for alias in node.names
    }
    frameworks = tuple(name for name in (*FRAMEWORKS, "keras") if name in imported)
    in_script = not file.module and does_work([node for _, body in cells for node in body])
    for label, body in cells:
        for statement in _top_level(body):
            for name, node in _definitions(statement, _of_losses(file)):
                doc = "" if isinstance(node, ast.Lambda) else ast.get_docstring(node) or ""
                is_metric = re.search(r"metric(?!.learning)", f"{file.where} {doc[:200]}".lower())
                shown = File(Path(label)).where if not file.module else _within_package(file)
                yield Loss(
                    file, name, f"{shown}:{node.lineno}", in_script, frameworks, bool(is_metric)
                )


def _within_package(file: File) -> str:
    depth = file.module.count(".") + 1 + (file.path.name == "__init__.py")
    return "/".join(file.path.parts[-depth:])


def _exported(file: File) -> Iterator[Loss]:
    """A package such as `keras.losses` only gathers names from elsewhere."""
    wanted: dict[str, set[str]] = {}
    for node in _top_level(script_cells(file.path)[0][1]):
        if isinstance(node, ast.ImportFrom) and node.module and not node.level:
            inside = node.module.partition(".")[0] == file.module.partition(".")[0]
            if inside and not f"{node.module}.".startswith(f"{file.module}."):
                wanted.setdefault(node.module, set()).update(alias.name for alias in node.names)
    for module, names in wanted.items():
        with contextlib.suppress(LossprobeError):
            if (path := module_path(module)).suffix == ".py":
                losses = _losses_in(File(path, module))
                yield from (one for one in losses if one.name.partition(".")[0] in names)


def _top_level(body: Sequence[ast.stmt]) -> Iterator[ast.stmt]:
    for statement in body:
        if isinstance(statement, ast.If | ast.Try):
            if "__name__" not in ast.unparse(getattr(statement, "test", ast.Pass())):
                yield from _top_level([*statement.body, *statement.orelse])
        else:
            yield statement


def _definitions(
    statement: ast.stmt, of_losses: bool
) -> Iterator[tuple[str, _Function | ast.ClassDef]]:
    match statement:
        case ast.FunctionDef(name=name) if _is_loss(name, statement, of_losses):
            yield name, statement
        case ast.Assign(targets=[ast.Name(id=name)], value=ast.Lambda() as function):
            yield from [(name, function)] * _is_loss(name, function, of_losses)
        case ast.ClassDef(name=name) if not name.startswith("_"):
            yield from _of_class(statement, of_losses)


def _of_class(
    node: ast.ClassDef, of_losses: bool
) -> Iterator[tuple[str, _Function | ast.ClassDef]]:
    methods = {one.name: one for one in node.body if isinstance(one, ast.FunctionDef)}
    bases = [ast.unparse(base).rpartition(".")[2] for base in node.bases]
    inherits = any(re.search("Loss|Criterion|Entropy", base) for base in bases)
    own = next((methods[name] for name in _CALLS if name in methods), None)
    if {"update", "compute"} <= methods.keys() or node.name.endswith(
        "Matcher"
    ):  # keeps totals, or pairs up
        return
    named = _is_named(node.name) or (inherits and not _HANDLES.match(_words(node.name)))
    if own:
        whole = _computes(own) and _arrays(own, 1) and (named or (of_losses and _compares(own, 1)))
    else:
        whole = named and inherits
    if whole:
        yield node.name, node
        return
    for name, method in methods.items():
        static = any("staticmethod" in ast.unparse(mark) for mark in method.decorator_list)
        if _is_loss(name, method, False, 1 - static) or (named and name in ("compute", "value")):
            yield f"{node.name}.{name}", method


def _is_loss(name: str, function: _Function, of_losses: bool, skipped: int = 0) -> bool:
    """A private function is a part of a loss, and may count on what its caller has done."""
    if name.startswith("_") or not _computes(function) or _HANDLES.match(_words(name)):
        return False
    if _is_named(name):
        return bool(_arrays(function, skipped)) or _makes_one(function)
    return of_losses and _compares(function, skipped)


def _arrays(function: _Function, skipped: int) -> list[str]:
    """The parameters that may take one."""
    given = function.args
    positional = [*given.posonlyargs, *given.args]
    defaults = [*[None] * (len(positional) - len(given.defaults)), *given.defaults]
    listed = [
        *zip(positional, defaults, strict=True),
        *zip(given.kwonlyargs, given.kw_defaults, strict=True),
    ]
    return [
        one.arg
        for one, default in listed[skipped:]
        if default is None or (ast.unparse(default) == "None" and _PREDICTION.search(one.arg))
        if not (one.annotation and _NO_ARRAY.match(ast.unparse(one.annotation)))
    ]


def _compares(function: _Function, skipped: int) -> bool:
    names = _arrays(function, skipped)
    return len(names) > 1 and all(map(_PREDICTION.search, names[:2]))


def _makes_one(function: _Function) -> bool:
    """A factory, such as `focal_loss(gamma=2)` that returns a function of two arrays."""
    body = function.body if isinstance(function, ast.FunctionDef) else []
    return any(isinstance(inner, ast.FunctionDef) and _compares(inner, 0) for inner in body)


def _computes(function: _Function) -> bool:
    """Whether it returns something, and is no step of training."""
    if isinstance(function, ast.Lambda):
        return True
    marks = " ".join(map(ast.unparse, function.decorator_list))
    nodes = [*ast.walk(function)]
    trains = any(isinstance(it, ast.Attribute) and it.attr in ("backward", "fit") for it in nodes)
    returns = any(isinstance(it, ast.Return) and it.value for it in nodes)
    return returns and not trains and not re.search("property|overload|abstract", marks)
