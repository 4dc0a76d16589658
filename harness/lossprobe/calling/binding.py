"""Turns a function, class, module or factory into something to call with the arrays alone."""

import annotationlib
import ast
import contextlib
import copy
import dis
import inspect
import re
from collections.abc import Callable, Container, Sequence
from dataclasses import dataclass, replace
from inspect import Parameter
from typing import Any

from lossprobe.calling import conversions
from lossprobe.calling.required import usual_values
from lossprobe.config.options import Hints
from lossprobe.errors import CallNotFound, LossprobeError

_LABEL_NAME = re.compile(r"label|target|true|truth|^gt$|^dtrain$", re.IGNORECASE)
_INPUT_NAME = re.compile(r"logit|pred|score|prob|hat|^inputs?$|^outputs?$|margin", re.IGNORECASE)
_LIKELY_LABEL_NAMES = ("y", "t")
_LOSS_METHODS = ("loss", "forward", "call", "compute_loss", "compute", "value")
_DERIVATIVE_METHODS = {"grad": ("gradient", "grad"), "hess": ("hessian", "hess")}
_VARIADIC = (Parameter.VAR_POSITIONAL, Parameter.VAR_KEYWORD)


@dataclass
class Binding:
    """A callable with all its arguments but the arrays filled in."""

    function: Callable[..., Any]
    owner: Any
    """What `function` is a method of, or the function itself."""
    text: str
    """How it was made, as code."""
    inputs: tuple[str, ...] | None
    """The parameters that take arrays, in the signature's order; None if it has no signature."""
    by_keyword: bool
    extras: dict[str, Any]
    built_with: dict[str, Any] | None = None
    set_reduction: str | None = None
    method: str | None = None
    built_from: dict[str, Parameter] | None = None
    """The parameters of the class or factory."""
    built_each_call: tuple[str, tuple[str, ...]] | None = None
    """For a class that is built from arrays: its method, and the parameters of its constructor."""

    def __call__(self, *arrays: Any) -> Any:
        if self.by_keyword and self.inputs:
            return self.function(**dict(zip(self.inputs, arrays, strict=True)), **self.extras)
        return self.function(*arrays, **self.extras)

    @property
    def names_inputs(self) -> bool:
        """Whether `inputs` are its own parameters, and not just names for them."""
        parameters = _parameters(self.function) or {}
        return set(self.inputs or ()) <= parameters.keys()

    def passed(self, arrays: Sequence[str]) -> list[str]:
        """Code for the arrays, as it stands in a call."""
        if self.by_keyword and self.inputs:
            return [f"{name}={code}" for name, code in zip(self.inputs, arrays, strict=True)]
        return list(arrays)

    def describe(self, *arrays: str) -> str:
        return f"{self.text}({', '.join([*self.passed(arrays), *_as_code(self.extras)])})"

    @property
    def orders(self) -> tuple[bool, ...]:
        """The values of `labels_first` that the parameters' names allow, likeliest first."""
        if self.inputs is None or len(self.inputs) < 2:
            return False, True
        first, second = map(_role, self.inputs)
        if first != second:
            return (first > second,)
        return (True, False) if self.inputs[0].lower() in _LIKELY_LABEL_NAMES else (False, True)

    def settings(self) -> dict[str, Any]:
        """All that it is set up with: defaults, arguments, attributes and closure variables."""
        instance = not inspect.isroutine(self.owner)
        built = self.built_from or (_parameters(type(self.owner)) if instance else None) or {}
        found = {
            name: getattr(self.owner, name, parameter.default) for name, parameter in built.items()
        }
        found |= getattr(self.owner, "__dict__", {}) if instance else {}
        with contextlib.suppress(TypeError, ValueError):
            found |= inspect.getclosurevars(self.function).nonlocals
        found |= {
            name: parameter.default
            for name, parameter in (_parameters(self.function) or {}).items()
        }
        return {
            name: value
            for name, value in (found | (self.built_with or {}) | self.extras).items()
            if value is not Parameter.empty
            and not name.startswith("_")
            and name not in (self.inputs or ())
        }

    def is_own_setting(self, name: str) -> bool:
        """Not a model's learning rate, nor what another method of the same class uses."""
        is_loss = re.search("loss|focal|entropy|bce", type(self.owner).__name__, re.IGNORECASE)
        whole = self.method in (None, "forward", "call") or (
            is_loss and self.method in _LOSS_METHODS
        )
        return bool(whole) or name in (_parameters(self.function) or {})

    def accepts(self, name: str) -> bool:
        """Whether `--arg` can set it."""
        return name in (self.built_from or {}) or name in (_parameters(self.function) or {})

    def derivative_method(self, quantity: str) -> Binding | None:
        """A hand-written derivative that stands beside the loss, as `gradient` does in a class."""
        for name in _DERIVATIVE_METHODS[quantity]:
            method = getattr(self.owner, name, None)
            if callable(method):
                text = (
                    f"{self.text.removesuffix('.' + getattr(self.function, '__name__', ''))}.{name}"
                )
                accepted = _parameters(method) or {}
                extras = {key: value for key, value in self.extras.items() if key in accepted}
                return replace(
                    self, function=method, text=text, by_keyword=False, extras=extras, method=name
                )
        return None


def bind(
    found: Any, method: str | None, hints: Hints, offered: dict[str, Any], reduction: str | None
) -> Binding:
    """`offered` and `reduction` go where they are accepted; each of `hints.arg` must be."""
    required = {name: _literal(text) for name, text in hints.arg}
    offered = ({"reduction": reduction} if reduction else {}) | offered
    text = getattr(found, "__name__", type(found).__name__)

    def take(function: Any, catch_all: bool) -> dict[str, Any]:
        names = _parameters(function) or {}
        taken = {name: offered.pop(name) for name in list(offered) if name in names}
        return taken | {
            name: required.pop(name) for name in list(required) if catch_all or name in names
        }

    arguments = set_reduction = built_from = each_call = None
    selfless = False
    if method is None and "ctx" in (_parameters(getattr(found, "forward", None)) or {}):
        method = "apply"  # a torch.autograd.Function
    if method == "log_prob" and isinstance(found, type) and hints.keywords:
        each_call, text = (method, (*(_parameters(found) or ()),)), f"{text}.{method}"
        found, method = _from_arrays(found, *each_call, hints.keywords), None
    elif (
        hints.build is None and method and isinstance(found, type) and _needs_no_self(found, method)
    ):
        pass
    elif hints.build == "yes" or (
        hints.build is None and method != "apply" and _needs_building(found, offered | required)
    ):
        arguments = take(found, catch_all=not isinstance(found, type) or _takes_anything(found))
        built_from = _parameters(found) or {}
        if method and _unfilled(built_from, arguments) and _ignores_self(getattr(found, method)):
            arguments, built_from, selfless = None, None, True
        else:
            arguments |= _usual(built_from, arguments, found, building=True)
            if missing := _unfilled(built_from, arguments):
                raise CallNotFound(f"{text} needs arguments to be built: pass {_flags(missing)}")
            found = found(**arguments)
            text += f"({', '.join(_as_code(arguments))})"
    elif "reduction" in offered and isinstance(getattr(found, "reduction", None), str):
        found = copy.copy(found)
        found.reduction = set_reduction = offered.pop("reduction")
        text += f"[reduction={found.reduction!r}]"

    owner = found
    if method is None and not callable(found):
        method = next(
            (name for name in _LOSS_METHODS if callable(getattr(found, name, None))), None
        )
        if method is None:
            raise LossprobeError(
                f"{text} cannot be called; name a method, as in file.py:Class.loss"
            )
    if method is not None:
        found, text = getattr(found, method), f"{text}.{method}"
    extras = take(found, catch_all=True)
    parameters = _parameters(found)
    extras |= {next(iter(parameters or ())): None} if selfless else {}
    arrays = dict.fromkeys((*(hints.keywords or ()), *(one.name for one in hints.takes)))
    extras |= _usual(parameters or {}, extras, found, building=False, arrays=arrays)
    inputs = hints.keywords or _array_parameters(parameters, extras, text)
    positional = [
        name
        for name, parameter in (parameters or {}).items()
        if parameter.kind < parameter.VAR_POSITIONAL
    ]
    by_keyword = inputs is not None and list(inputs) != positional[: len(inputs)]
    return Binding(
        found,
        owner,
        text,
        inputs,
        by_keyword,
        extras,
        arguments,
        set_reduction,
        method,
        built_from,
        each_call,
    )


def _usual(
    parameters: dict[str, Parameter],
    given: dict[str, Any],
    owner: Any,
    building: bool,
    arrays: Container[str] = (),
) -> dict[str, Any]:
    unfilled = {name: parameters[name] for name in _unfilled(parameters, given)}
    found = usual_values(unfilled, owner, building)
    return {name: value for name, value in found.items() if name not in arrays}


def _needs_no_self(kind: type, method: str) -> bool:
    return isinstance(inspect.getattr_static(kind, method, None), staticmethod | classmethod)


def _ignores_self(method: Any) -> bool:
    """A loss may stand in a model's class, and use nothing of the model."""
    code = getattr(method, "__code__", None)
    if code is None or not code.co_argcount or code.co_varnames[0] in code.co_cellvars:
        return False
    read = (step.argval for step in dis.get_instructions(code) if "FAST" in step.opname)
    names = {name for one in read for name in (one if isinstance(one, tuple) else (one,))}
    return code.co_varnames[0] not in names and "__class__" not in code.co_freevars


def _from_arrays(kind: type, method: str, names: Sequence[str], arrays: Sequence[str]) -> Any:
    """Of two ways to give a distribution, logits are the one that a model predicts."""
    _, *own = (_parameters(getattr(kind, method)) or {}).values()
    listed = [*(_parameters(kind) or {}).values(), *own]
    call = conversions.built_each_call(kind, method, names)
    call.__wrapped__, call.__doc__ = kind, None
    call.__signature__ = inspect.Signature(
        [
            one.replace(
                kind=one.KEYWORD_ONLY,
                default=one.empty
                if one.name == "logits" and "probs" not in arrays
                else one.default,
            )
            for one in listed
            if one.kind not in _VARIADIC
        ]
    )
    return call


def unbound(found: Any, method: str | None, hints: Hints) -> tuple[Binding, dict[str, Parameter]]:
    """With the parameters that are left for a call's arrays, in order."""
    binding = bind(found, method, replace(hints, keywords=("",)), {}, None)
    listed = (_parameters(binding.function) or {}).items()
    given = dict(hints.arg) if hints.example else binding.extras  # an example may hold an option
    return binding, {
        name: one
        for name, one in listed
        if one.kind not in _VARIADIC and name not in given and name != "self"
    }


def array_parameters(
    parameters: dict[str, Parameter], stated: Container[str]
) -> dict[str, Parameter]:
    """The required ones; and optional ones with telling names, up to two arrays in all."""
    names = [name for name, one in parameters.items() if name in stated or one.default is one.empty]
    optional = [name for name, one in parameters.items() if one.default is None and _role(name)]
    names += [name for name in optional if name not in names][: max(2 - len(names), 0)]
    return {name: one for name, one in parameters.items() if name in names}


def _needs_building(found: Any, available: dict[str, Any]) -> bool:
    """A class, or a function with no parameter left for the arrays."""
    if isinstance(found, type):
        return True
    parameters = _parameters(found)
    if parameters is None or not inspect.isroutine(found):
        return False
    takes_arrays = any(
        parameter.kind == parameter.VAR_POSITIONAL or (_role(name) and parameter.default is None)
        for name, parameter in parameters.items()
    )
    return not takes_arrays and not _unfilled(parameters, available)


def _array_parameters(
    parameters: dict[str, Parameter] | None, extras: dict[str, Any], text: str
) -> tuple[str, ...] | None:
    if parameters is None:
        return None
    names = _unfilled(parameters, extras)
    if len(names) > 2:
        surplus = sorted(names, key=lambda name: not _role(name))[2:]
        raise CallNotFound(
            f"{text} needs more than logits and labels: pass {_flags(surplus)}, "
            "or for more arrays --example or --takes"
        )
    if (
        any(parameter.kind == parameter.VAR_POSITIONAL for parameter in parameters.values())
        and len(names) < 2
    ):
        return None
    optional = [
        name for name, parameter in parameters.items() if parameter.default is None and _role(name)
    ]
    return tuple([*names, *(name for name in optional if name not in extras)][:2])


def _parameters(function: Any) -> dict[str, Parameter] | None:
    forward = None if isinstance(function, type) else getattr(function, "forward", None)
    if callable(forward) and getattr(forward, "__name__", "") != "_forward_unimplemented":
        function = function.forward  # a torch module's __call__ takes anything
    try:
        return dict(
            inspect.signature(function, annotation_format=annotationlib.Format.STRING).parameters
        )
    except TypeError, ValueError:
        return None


def _takes_anything(function: Any) -> bool:
    return any(
        parameter.kind == parameter.VAR_KEYWORD
        for parameter in (_parameters(function) or {}).values()
    )


def _unfilled(parameters: dict[str, Parameter], given: dict[str, Any]) -> list[str]:
    return [
        name
        for name, parameter in parameters.items()
        if parameter.default is parameter.empty
        and parameter.kind not in _VARIADIC
        and name not in given
    ]


def _role(name: str) -> int:
    """1 for a name that can only mean labels, -1 for logits, else 0."""
    return bool(_LABEL_NAME.search(name)) - bool(_INPUT_NAME.search(name))


def _literal(text: str) -> Any:
    try:
        return ast.literal_eval(text)
    except ValueError, SyntaxError:
        return {"true": True, "false": False}.get(text, text)


def _flags(names: list[str]) -> str:
    return " ".join(f"--arg {name}=VALUE" for name in names)


def _as_code(arguments: dict[str, Any]) -> list[str]:
    return [f"{name}={value!r}" for name, value in arguments.items()]
