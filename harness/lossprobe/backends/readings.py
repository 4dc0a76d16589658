"""What a library's part of `watch` reports, and to whom."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple, Protocol

from lossprobe.scoring.floats import Array


class Call(NamedTuple):
    """One call of a watched loss."""

    arguments: Mapping[str, Any]
    """By parameter name, in the order in which they were given."""
    positional: int
    autocast: str | None = None
    overwritten: bool = False
    """Whether the loss changed an argument in place, so that it is not as it was given."""

    def on(self, loss: Callable[..., Any], changed: Mapping[str, Any]) -> Any:
        pairs = [*{**self.arguments, **changed}.items()]
        values = (value for _, value in pairs[: self.positional])
        return loss(*values, **dict(pairs[self.positional :]))


class Range(NamedTuple):
    """The extremes of one argument."""

    low: float
    high: float
    dtype: str


class Fault(NamedTuple):
    """A NaN or an infinity in a call's loss, or in its gradient `by` some arguments."""

    library: str
    call: Call
    arrays: dict[str, Array]
    """The arguments that are arrays, on the host."""
    by: Sequence[str]
    is_nan: bool
    recurs: Callable[[], bool]
    """Whether the gradient of the loss's mean has no answer either. It may raise."""


class Listener(Protocol):
    """None of its methods raises."""

    key: str
    loss: Callable[..., Any]
    is_done: bool
    """Whether it wants no more faults."""
    masked: set[str]
    """The arguments that have held -inf, so that their least finite value takes another pass."""

    def note_call(self, library: str, call: Call, ranges: Mapping[str, Range]) -> None: ...

    def note_fault(self, fault: Fault, waits: bool) -> None:
        """With `waits`, it returns only when it has dealt with the fault."""

    def give_up(self, cause: object) -> None: ...
