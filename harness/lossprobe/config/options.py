"""The table of options. The command line, the Python API and pyproject.toml all read through it."""

import dataclasses
from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple

from lossprobe.calling.convention import (
    BUILDS,
    LABEL_TYPES,
    LIBRARIES,
    ORDERS,
    REDUCTIONS,
    SHAPES,
    Hints,
)
from lossprobe.catalog.functions import FUNCTIONS
from lossprobe.config import values
from lossprobe.config.values import one_of, several, whole
from lossprobe.errors import LossprobeError

if TYPE_CHECKING:
    from lossprobe_references.formats import Format

DTYPES = ("float16", "bfloat16", "float32", "float64")
QUANTITIES = ("value", "grad", "hess")
MOST_POINTS = 1 << 40


@dataclass(frozen=True)
class Settings:
    dtype: tuple[str, ...] | None = None
    function: str | None = None
    param: tuple[tuple[str, float | None], ...] = ()
    quantity: tuple[str, ...] | None = None
    labels: tuple[float, ...] | None = None
    logits: tuple[float, float] | None = None
    inputs: str | None = None
    at: tuple[tuple[float, ...], ...] | None = None
    layout: tuple[int, int, int] | None = None
    batch: int | None = None
    exhaustive: bool = False
    points: int | None = None
    seed: int = 0
    workers: int | None = None
    scheduler: str | None = None
    timeout: float = 10.0
    max_ulp: float = 10.0
    fail_on: str | None = None
    """By default `wrong`; `lossy` with a stated budget, a baseline or `strict`."""
    strict: bool = False
    illustrated: bool = True
    """Whether to take the timings and the heat map, which only reports show."""
    baselined: bool = False
    """Whether to measure the harm at the fixed inputs that a baseline compares."""
    stored: bool = False
    """Whether it is for a campaign, whose store counts sweep tasks of one size on any device."""
    hints: Hints = Hints()  # noqa: RUF009 (frozen)


class Option(NamedTuple):
    name: str
    parse: values.Parser
    metavar: str
    """Empty for a switch."""
    help: str
    repeatable: bool = False


def _function(value: Any) -> str:
    return values.text(value) if ":" in values.text(value) else str(one_of(*FUNCTIONS)(value))


MEASURING = (
    Option("dtype", several(one_of(*DTYPES)), "LIST", f"{', '.join(DTYPES)}; all by default"),
    Option(
        "function",
        _function,
        "NAME",
        "one from `lossprobe list`, or file.py:reference; inferred by default",
    ),
    Option(
        "param",
        values.assignments(values.number_or_none),
        "K=V",
        "a parameter of the function, such as gamma=2",
        True,
    ),
    Option(
        "quantity",
        several(one_of(*QUANTITIES)),
        "LIST",
        "value, grad, hess; by default the value, and grad if it has one",
    ),
    Option(
        "labels",
        several(values.number(0, 1)),
        "LIST",
        "labels to test; by default 0, 1 and soft ones",
    ),
    Option("logits", values.interval, "LO:HI", "the range of inputs; by default the whole format"),
    Option("inputs", values.text, "FILE", "replay the logits and labels in a .npy or .npz file"),
    Option("at", values.point, "X,Z", "test one input"),
    Option(
        "layout",
        values.layout,
        "N:I:S",
        "with --at: the array's length, the position and the stride",
    ),
    Option("batch", whole(1, values.MOST_ITEMS), "N", "with --at: reduce a batch of this many"),
    Option(
        "exhaustive", values.switch, "", "try every float32 input, as is the default in 16 bits"
    ),
    Option("points", whole(1, MOST_POINTS), "N", "the most points to test for each result"),
    Option("seed", whole(0, 2**63 - 1), "N", "0 by default"),
    Option("workers", whole(1, 1024), "N", "processes; by default one for each core"),
    Option("scheduler", values.text, "ADDRESS", "run on this Dask cluster, not on local workers"),
    Option("timeout", values.number(0.01, 1e6), "SECONDS", "one call's limit; 10 by default"),
    Option(
        "max-ulp",
        values.number(0.5, 1e18),
        "N",
        "the error budget, which the gate then holds; 10 by default",
    ),
)
CALLING = (
    Option("library", one_of(*LIBRARIES), "NAME", ", ".join(LIBRARIES)),
    Option("order", one_of(*ORDERS), "ORDER", " or ".join(ORDERS)),
    Option(
        "keywords",
        several(values.text, 2),
        "X,Z",
        "the names of the parameters for logits and for labels",
    ),
    Option("shape", one_of(*SHAPES), "SHAPE", ", ".join(SHAPES)),
    Option("label-type", one_of(*LABEL_TYPES), "TYPE", ", ".join(LABEL_TYPES)),
    Option("reduction", one_of(*REDUCTIONS), "KIND", "what it returns: none, mean or sum"),
    Option(
        "returns",
        several(one_of(*QUANTITIES, "_"), 16, distinct=False),
        "LIST",
        "hand-written derivatives, such as grad,hess",
    ),
    Option("build", one_of(*BUILDS), "yes|no", "whether it is a class or factory to call first"),
    Option(
        "arg", values.assignments(values.as_code), "K=V", "a constructor or extra argument", True
    ),
    Option("log-likelihood", values.switch, "", "it returns the negative of the loss"),
    Option("extract", values.switch, "", "run only the named definition and what it needs"),
    Option(
        "device",
        one_of("cpu", "cuda"),
        "NAME",
        "cpu, or cuda for torch and JAX",
    ),
)
GATING = (
    Option(
        "fail-on",
        one_of("lossy", "wrong", "broken"),
        "VERDICT",
        "lossy, wrong or broken; wrong, unless there is a budget or a baseline",
    ),
    Option("strict", values.switch, "", "fail on lossy results, extreme inputs and notes too"),
)
OPTIONS = {each.name.replace("-", "_"): each for each in (*MEASURING, *CALLING, *GATING)}
_HINTS = {each.name for each in dataclasses.fields(Hints)}
_CONFLICTS = (
    ("exhaustive", "points"),
    ("order", "keywords"),
    *(
        (source, other)
        for source in ("at", "inputs")
        for other in ("exhaustive", "logits", "points")
    ),
    ("at", "inputs"),
    ("at", "labels"),
    ("layout", "batch"),
    ("scheduler", "inputs"),
)


def parse(
    given: Mapping[str, Any],
    prefix: str = "--",
    also_known: tuple[str, ...] = (),
    dashes: bool = False,
) -> dict[str, Any]:
    """Checked values by field name. None stands for an option that was not given."""
    parsed = {}
    for key, value in given.items():
        name = key.replace("-", "_")
        if name not in OPTIONS:
            known = (
                *also_known,
                *(each.name if dashes else name for name, each in OPTIONS.items()),
            )
            raise LossprobeError(f"{prefix}{key} is not an option{values.suggestion(key, known)}")
        if name in parsed:
            raise LossprobeError(f"{prefix}{key} is given twice")
        try:
            if value is not None:
                parsed[name] = OPTIONS[name].parse(value)
        except ValueError as error:
            raise LossprobeError(f"{prefix}{key} {error}") from None
    return parsed


def format_named(dtype: str) -> "Format":
    from lossprobe_references.formats import FORMATS  # loads mpmath, which --help can do without

    return FORMATS[parse({"dtype": [dtype]}, prefix="")["dtype"][0]]


def overridden(defaults: Mapping[str, Any], chosen: Mapping[str, Any]) -> dict[str, Any]:
    """A chosen option also displaces the defaults that it cannot be used with."""
    rivals = {one for pair in _CONFLICTS for one, other in (pair, pair[::-1]) if chosen.get(other)}
    return {name: value for name, value in defaults.items() if name not in rivals} | dict(chosen)


def settings_from(parsed: Mapping[str, Any]) -> Settings:
    for first, second in _CONFLICTS:
        if parsed.get(first) and parsed.get(second):
            raise LossprobeError(f"--{first} and --{second} cannot be used together")
    for needy in ("layout", "batch"):
        if needy in parsed and "at" not in parsed:
            raise LossprobeError(f"--{needy} goes with --at")
    if "max_ulp" in parsed or parsed.get("strict"):
        parsed = {"fail_on": "lossy", **parsed}
    hints = Hints(**{name: value for name, value in parsed.items() if name in _HINTS})
    return Settings(
        hints=hints, **{name: value for name, value in parsed.items() if name not in _HINTS}
    )
