"""How a candidate is called: what the user said, and what the probes settled on."""

from dataclasses import dataclass
from typing import Any

LIBRARIES = ("numpy", "math", "torch", "jax", "tensorflow", "keras", "mlx")
SHAPES = ("1d", "column", "row", "scalar", "2d")
LABEL_TYPES = ("float", "int", "dataset", "index", "sign")
REDUCTIONS = ("none", "mean", "sum")
ORDERS = ("logits,labels", "labels,logits")
BUILDS = ("no", "yes")


@dataclass(frozen=True)
class Hints:
    """None leaves a choice to the probes."""

    library: str | None = None
    order: str | None = None
    keywords: tuple[str, ...] | None = None
    shape: str | None = None
    label_type: str | None = None
    reduction: str | None = None
    returns: tuple[str, ...] | None = None
    build: str | None = None
    log_likelihood: bool = False
    arg: tuple[tuple[str, str], ...] = ()
    """Extra arguments, each value as typed."""
    extract: bool = False
    device: str = "cpu"


@dataclass(frozen=True)
class Candidate:
    name: str
    hints: Hints = Hints()
    pickled: bytes | None = None
    """The callable itself, where it was given in place of a name."""


@dataclass(frozen=True)
class Convention:
    library: str = "numpy"
    shape: str = "1d"
    label_type: str = "float"
    labels_first: bool = False
    asks_reduction: bool = True
    """Whether to set `reduction`, where the candidate has one."""
    params: tuple[tuple[str, Any], ...] = ()
    params_as_arrays: bool = False
    returns: tuple[str, ...] = ("value",)
    reduction: str = "none"
    vmap: bool = False
    rows: bool = False
    labelled: bool = True
    negated: bool = False
    """Whether the probes found that it returns the negative of the function, on purpose."""

    @property
    def has_soft_labels(self) -> bool:
        return self.labelled and self.label_type in ("float", "dataset")

    @property
    def takes_batches(self) -> bool:
        """Whether one call can give a mean or a sum over many elements or rows."""
        return self.reduction != "none" and (self.shape == "2d" or not self.rows)

    @property
    def summary(self) -> str:
        """What a baseline pins of it."""
        labels = {"index": ", class indices", "sign": ", labels of -1 and 1"}
        return f"reduction {self.reduction}{labels.get(self.label_type, '')}"

    @property
    def measured(self) -> tuple[str, ...]:
        return tuple(each for each in self.returns if each != "_")

    @property
    def one_at_a_time(self) -> bool:
        """Whether each call gives one element, or one row."""
        return self.reduction != "none" or self.shape == ("1d" if self.rows else "scalar")

    @property
    def looped(self) -> bool:
        return self.one_at_a_time and not self.vmap
