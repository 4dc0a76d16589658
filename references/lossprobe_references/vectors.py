"""Writes the golden vectors: `python -m lossprobe_references.vectors references/vectors`."""

import itertools
import json
import math
import sys
from collections.abc import Iterator
from importlib import import_module
from pathlib import Path
from typing import Any

from lossprobe_references.formats import FORMATS
from lossprobe_references.precision import decimal, evaluate

# Every input is a float16 and a bfloat16, so that one vector serves all four formats.
_SIZES = (2.0**-24, 2.0**-8, 1.0, 10.0, 17.0, 37.0, 89.0, 103.0, 744.0, 2.0**15, math.inf)
_LOGITS = (*(-size for size in reversed(_SIZES)), 0.0, *_SIZES)
_PROBS = (0.0, 2.0**-24, 0.125, 0.5, 1 - 2.0**-8, 1.0)
_LABELS = (0.0, 1.0, 0.25, 1 - 2.0**-8)
_ROW_LABELS = ((1.0, 0.0, 0.0, 0.0), (0.25,) * 4, (0.5, 0.25, 0.125, 0.125))
_LOGIT_ROWS = ((20.0, 0.0, 0.0, 0.0), (1024.0,) * 4, (1.0, -2.0, 0.5, -math.inf))
_PROB_ROWS = ((0.5, 0.25, 0.125, 0.125), (1.0, 0.0, 0.0, 0.0))

_CASES: dict[str, tuple[tuple[Any, ...], tuple[dict[str, float], ...]]] = {
    "sigmoid": ((_LOGITS,), ({},)),
    "log-sigmoid": ((_LOGITS,), ({},)),
    "softplus": ((_LOGITS,), ({},)),
    "bce-logits": ((_LOGITS, _LABELS), ({}, {"pos_weight": 3.0})),
    "bce-probs": ((_PROBS, _LABELS), ({},)),
    "focal": ((_LOGITS[::2], _LABELS), ({"gamma": 2.0, "alpha": 0.25}, {"gamma": 0.5})),
    "softmax-ce": ((_LOGIT_ROWS, _ROW_LABELS), ({},)),
    "cross-entropy": ((_PROB_ROWS, _ROW_LABELS), ({}, {"base": 2.0})),
}


def _hex(value: float | tuple[float, ...]) -> str | list[str]:
    return [entry.hex() for entry in value] if isinstance(value, tuple) else value.hex()


def vectors(function: str) -> Iterator[dict[str, Any]]:
    module = import_module(f"lossprobe_references.{function.replace('-', '_')}")
    axes, settings = _CASES[function]
    quantities = [name for name in ("value", "grad", "hess") if hasattr(module, name)]
    for quantity, params, inputs in itertools.product(
        quantities, settings, itertools.product(*axes)
    ):
        by_element = quantity == "grad" and isinstance(inputs[0], tuple)
        elements = [{"element": at} for at in range(len(inputs[0]))] if by_element else [{}]
        for element in elements:
            exact = evaluate(getattr(module, quantity), *inputs, **params, **element).value
            yield {
                "quantity": quantity,
                "params": params,
                "inputs": [_hex(given) for given in inputs],
                **element,
                "exact": decimal(exact),
                "rounded": {name: format.round(exact).hex() for name, format in FORMATS.items()},
            }


def write(folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    for function in _CASES:
        lines = "".join(json.dumps(vector) + "\n" for vector in vectors(function))
        (folder / f"{function}.jsonl").write_text(lines, encoding="utf-8")


if __name__ == "__main__":
    write(Path(sys.argv[1]))
