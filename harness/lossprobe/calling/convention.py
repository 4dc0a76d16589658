"""How a candidate is called: what the user said, and what the probes settled on."""

from dataclasses import dataclass
from typing import Any

from lossprobe.catalog.signature import Signature
from lossprobe.config.options import Hints
from lossprobe.loading.overlay import Overlay


@dataclass(frozen=True)
class Candidate:
    """The code under test, as the user named it."""

    name: str
    hints: Hints = Hints()  # noqa: RUF009 (frozen)
    pickled: bytes | None = None
    """The callable itself, where it was given in place of a name."""
    overlay: Overlay = ()
    """A patch: the text to import in place of some of its files."""


@dataclass(frozen=True)
class Convention:
    """One way to call a candidate: which arrays it takes, and what comes back."""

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
    signature: Signature = ()
    """For a candidate that is given whole calls. The rest of these fields then go unused."""
    types: tuple[str, ...] = ()
    """With it, each argument's dtype; empty for the tested one."""
    extras: tuple[tuple[str, str], ...] = ()
    """With it, the example's arguments that are no arrays, as code."""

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
        if self.signature:
            return " ".join(map(str, self.signature))
        labels = {"index": ", class indices", "sign": ", labels of -1 and 1"}
        return f"reduction {self.reduction}{labels.get(self.label_type, '')}"

    @property
    def measured(self) -> tuple[str, ...]:
        return tuple(name for name in self.returns if name != "_")

    @property
    def one_at_a_time(self) -> bool:
        """Whether each call gives one element, or one row."""
        return (
            bool(self.signature)
            or self.reduction != "none"
            or self.shape == ("1d" if self.rows else "scalar")
        )

    @property
    def looped(self) -> bool:
        return self.one_at_a_time and not self.vmap
