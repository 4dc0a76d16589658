"""Usual values for the required arguments of a loss that are no arrays."""

import contextlib
import inspect
import re
from collections.abc import Mapping
from inspect import Parameter
from typing import Any

CLASS_COUNT, WIDTH = 3, 8
"""What a loss is told of the number of classes, and of the length of an embedding."""

_USUAL: dict[str, Any] = {
    r"(n|nb|num|number_of)_?(class(es)?|labels|outputs|categories|experts)|vocab(_size)?"
    r"|out_(features|dim)|class_num|(in_)?channels?": CLASS_COUNT,
    r"(emb\w*|feat\w*|hidden|latent|in)_(size|dim|features)|d_model": WIDTH,
    r"(n|num)_(boxes|masks|items\w*|samples|instances)|avg_factor|normalizer": 2,
    r"(focal_)?alpha|(label_)?smoothing": 0.25,
    r"(focal_)?gamma\w*|power|exponent": 2.0,
    r"margin(_\w+)?|threshold|quantile|tau|temp(erature)?": 0.5,
    r"(huber_)?delta|beta|smooth|lam(b|bd|bda|bda_)?|\w+_(weight|coef\w*|factor)|reg\w*": 1.0,
    r"clip(_?range|_eps\w*|_ratio)?": 0.2,
    r"eps(ilon)?": 1e-6,
    r"dim|axis": -1,
    r"ignore_(index|label)": -100,
    r"reduction": "mean",
    r"device": "cpu",
}
_BY_TYPE = {"bool": False, "int": 2, "float": 0.5}
_ARRAY = re.compile("tensor|array", re.IGNORECASE)
_WORDS = re.compile(r"(\w+_)?(mode|task|type|kind|variant)")
# These are as often the arrays of a likelihood.
_AMBIGUOUS = re.compile(r"alpha|beta|gamma|lam\w*|tau|eps|delta|\w+_weight")


def usual_values(parameters: Mapping[str, Parameter], owner: Any, building: bool) -> dict[str, Any]:
    """For those of the parameters that are options. A call keeps some for its arrays."""
    arrays = [name for name, one in parameters.items() if _usual(one, owner) is one.empty]
    found = {}
    for name, parameter in parameters.items():
        declared = _ARRAY.search(annotation_of(parameter)) and "float" not in _types(parameter)
        unsure = _AMBIGUOUS.fullmatch(name) and not _types(parameter) & _BY_TYPE.keys()
        if building or not (declared or not arrays or (unsure and len(arrays) < 2)):
            found[name] = _usual(parameter, owner)
    return {name: value for name, value in found.items() if value is not Parameter.empty}


def annotation_of(parameter: Parameter) -> str:
    return "" if parameter.annotation is parameter.empty else str(parameter.annotation)


def _types(parameter: Parameter) -> set[str]:
    return set(re.findall(r"\w+", annotation_of(parameter)))


def _usual(parameter: Parameter, owner: Any) -> Any:
    name, types = parameter.name, _types(parameter)
    if choice := re.search(r"Literal\[['\"](\w+)", annotation_of(parameter)):
        return choice[1]
    for pattern, value in _USUAL.items():
        if re.fullmatch(pattern, name):
            return value
    if "str" in types or _WORDS.fullmatch(name):
        return _first_choice(name, owner)
    if types & {"None", "Optional"} and not _ARRAY.search(annotation_of(parameter)):
        return None
    said = re.search(
        rf"(?mi)^ *{name}\W{{1,4}}(?:an? )?(float|bool)\b"
        r"(?!.*(tensor|array|shape|\[|logit|predict))",
        inspect.getdoc(owner) or "",
    )
    return _BY_TYPE.get(
        annotation_of(parameter) or (said[1].lower() if said else ""), parameter.empty
    )


def _first_choice(name: str, owner: Any) -> Any:
    """The first word that its docstring offers for the parameter, or that its code compares."""
    source = ""
    with contextlib.suppress(OSError, TypeError):
        source = inspect.getsource(owner)
    patterns = (
        rf"\b{name}\b[^\n]*?:[^'\"]{{0,80}}?['\"](\w+)['\"]",
        rf"\b{name} (?:==|in) \W*(\w+)['\"]",
    )
    texts = f"{inspect.getdoc(owner)}\n{getattr(owner, '__init__', None).__doc__}", source
    found = (re.search(pattern, text) for pattern, text in zip(patterns, texts, strict=True))
    return next((match[1] for match in found if match), Parameter.empty)
