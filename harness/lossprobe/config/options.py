"""The table of options. The command line, the Python API and pyproject.toml all read through it."""

import dataclasses
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

from lossprobe.catalog.functions import FUNCTIONS, OWN, Params
from lossprobe.catalog.signature import Signature
from lossprobe.config import values
from lossprobe.config.values import one_of, several, whole
from lossprobe.errors import LossprobeError
from lossprobe_references.formats import FORMATS, Format

QUANTITIES = ("value", "grad", "hess")
LIBRARIES = ("numpy", "math", "torch", "jax", "tensorflow", "keras", "mlx")
MOST_POINTS = 1 << 40
_SHAPES = ("1d", "column", "row", "scalar", "2d")
_LABEL_TYPES = ("float", "int", "dataset", "index", "sign")
_ORDERS = ("logits,labels", "labels,logits")


class Option(NamedTuple):
    """One field of `Settings` or `Hints`, as users write it."""

    name: str
    parse: values.Parser
    metavar: str
    """Empty for a switch."""
    help: str

    @property
    def repeatable(self) -> bool:
        return "=" in self.metavar


def _option(parse: values.Parser, metavar: str, help: str, default: Any = None) -> Any:
    return dataclasses.field(default=default, metadata={"option": (parse, metavar, help)})


def _switch(help: str) -> Any:
    return _option(values.switch, "", help, False)


def _function(value: Any) -> str:
    return values.text(value) if ":" in values.text(value) else str(one_of(*FUNCTIONS, OWN)(value))


@dataclass(frozen=True)
class Hints:
    """What the user says of how to call a candidate. None leaves a choice to the probes.

    A campaign's store names its streams by these fields, in this order.
    """

    library: str | None = _option(one_of(*LIBRARIES), "NAME", ", ".join(LIBRARIES))
    order: str | None = _option(one_of(*_ORDERS), "ORDER", " or ".join(_ORDERS))
    keywords: tuple[str, ...] | None = _option(
        several(values.text, 2), "X,Z", "the names of the parameters for logits and for labels"
    )
    shape: str | None = _option(one_of(*_SHAPES), "SHAPE", ", ".join(_SHAPES))
    label_type: str | None = _option(one_of(*_LABEL_TYPES), "TYPE", ", ".join(_LABEL_TYPES))
    reduction: str | None = _option(
        one_of("none", "mean", "sum"), "KIND", "what it returns: none, mean or sum"
    )
    returns: tuple[str, ...] | None = _option(
        several(one_of(*QUANTITIES, "_"), 16, distinct=False),
        "LIST",
        "hand-written derivatives, such as grad,hess",
    )
    build: str | None = _option(
        one_of("no", "yes"), "yes|no", "whether it is a class or factory to call first"
    )
    log_likelihood: bool = _switch("it returns the negative of the loss")
    arg: tuple[tuple[str, str], ...] = _option(
        values.assignments(values.as_code), "K=V", "a constructor or extra argument", ()
    )
    extract: bool = _switch("run only the named definition and what it needs")
    device: str = _option(one_of("cpu", "cuda"), "NAME", "cpu, or cuda for torch and JAX", "cpu")
    takes: Signature = _option(
        values.takes, "NAME=ROLE[AXES]", "an argument's role, as in target=binary[N,H,W]", ()
    )
    example: str | bytes | None = _option(
        values.example, "SOURCE", "an ordinary call: call.npz, or file.py:name"
    )
    autocast: str | None = _option(
        one_of("float16", "bfloat16"),
        "DTYPE",
        "call a torch candidate as mixed-precision training does: float16 or bfloat16",
    )


@dataclass(frozen=True)
class Settings:
    """All that is asked of one candidate."""

    dtype: tuple[str, ...] | None = _option(
        several(one_of(*FORMATS)), "LIST", f"{', '.join(FORMATS)}; all by default"
    )
    function: str | None = _option(
        _function,
        "NAME",
        "one from `lossprobe list`, file.py:reference, or own; inferred by default",
    )
    param: Params = _option(
        values.assignments(values.number_or_none),
        "K=V",
        "a parameter of the function, such as gamma=2",
        (),
    )
    quantity: tuple[str, ...] | None = _option(
        several(one_of(*QUANTITIES)),
        "LIST",
        "value, grad, hess; by default the value, and grad if it has one",
    )
    labels: tuple[float, ...] | None = _option(
        several(values.number(0, 1)), "LIST", "labels to test; by default 0, 1 and soft ones"
    )
    logits: tuple[float, float] | None = _option(
        values.interval, "LO:HI", "the range of inputs; by default the whole format"
    )
    inputs: str | None = _option(
        values.text, "FILE", "test the arrays in a .npz, .npy, .safetensors or .pt file"
    )
    at: tuple[tuple[float, ...], ...] | None = _option(values.point, "X,Z", "test one input")
    layout: tuple[int, int, int] | None = _option(
        values.layout, "N:I:S", "with --at: the array's length, the position and the stride"
    )
    batch: int | None = _option(
        whole(1, values.MOST_ITEMS), "N", "with --at: reduce a batch of this many"
    )
    exhaustive: bool = _switch("try every float32 input, as is the default in 16 bits")
    points: int | None = _option(
        whole(1, MOST_POINTS), "N", "the most points to test for each result"
    )
    seed: int = _option(whole(0, 2**63 - 1), "N", "0 by default", 0)
    workers: int | None = _option(whole(1, 1024), "N", "processes; by default one for each core")
    scheduler: str | None = _option(
        values.text, "ADDRESS", "run on this Dask cluster, not on local workers"
    )
    timeout: float = _option(
        values.number(0.01, 1e6), "SECONDS", "one call's limit; 10 by default", 10.0
    )
    max_ulp: float = _option(
        values.number(0.5, 1e18),
        "N",
        "the error budget, which the gate then holds; 10 by default",
        10.0,
    )
    fail_on: str | None = _option(
        one_of("lossy", "wrong", "broken"),
        "VERDICT",
        "lossy, wrong or broken; wrong, unless there is a budget or a baseline",
    )
    strict: bool = _switch("fail on lossy results, extreme inputs and notes too")
    illustrated: bool = True
    """Whether to take the timings and the heat map, which only reports show."""
    brief: bool = False
    """Whether it is one loss of a scan's many, and so gets less effort by default."""
    baselined: bool = False
    """Whether to measure the harm at the fixed inputs that a baseline compares."""
    stored: bool = False
    """Whether it is for a campaign, whose store counts sweep tasks of one size on any device."""
    hints: Hints = Hints()


def _options_of(holder: type) -> list[Option]:
    fields = (field for field in dataclasses.fields(holder) if field.metadata)
    return [Option(field.name.replace("_", "-"), *field.metadata["option"]) for field in fields]


CALLING = _options_of(Hints)
GATING = [option for option in _options_of(Settings) if option.name in ("fail-on", "strict")]
MEASURING = [option for option in _options_of(Settings) if option not in GATING]
OPTIONS = {option.name.replace("-", "_"): option for option in (*MEASURING, *CALLING, *GATING)}
_HINTS = {field.name for field in dataclasses.fields(Hints)}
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
    *((source, other) for source in ("takes", "example") for other in ("order", "keywords")),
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
                *(option.name if dashes else name for name, option in OPTIONS.items()),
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


def format_named(dtype: str) -> Format:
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
    if "autocast" in parsed:
        parsed = {"library": "torch", "dtype": (parsed["autocast"],), **parsed}
        if parsed["library"] != "torch":
            raise LossprobeError(f"--autocast is for torch candidates, not {parsed['library']}")
    hints = Hints(**{name: value for name, value in parsed.items() if name in _HINTS})
    return Settings(
        hints=hints, **{name: value for name, value in parsed.items() if name not in _HINTS}
    )
