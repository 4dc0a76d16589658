"""What is kept of a watched loss's calls, and what is done at the first that has no answer."""

import atexit
import contextlib
import math
import sys
import uuid
import warnings
import weakref
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor, wait
from pathlib import Path
from typing import TYPE_CHECKING, Any, Unpack

import numpy as np

from lossprobe.backends.capture import is_float
from lossprobe.backends.readings import Call, Fault, Range
from lossprobe.errors import LossprobeError
from lossprobe.watcher import saving

if TYPE_CHECKING:
    from lossprobe.api import Options
    from lossprobe.watcher.margin import Margin

_MOST_WAITING = 8  # faults, each with its arrays
_watchers = weakref.WeakSet["Watcher"]()


class Watcher:
    """`ranges`, `margin`, `flush` and `saved` are for users; the rest is a `readings.Listener`."""

    def __init__(self, loss: Callable[..., Any], path: Path, wrapper: object) -> None:
        self.wrapper = weakref.ref(wrapper)
        self.key, self.loss, self._path = uuid.uuid4().hex, loss, path.absolute()
        self.backends: Sequence[Any] = ()
        self.is_done, self._has_given_up = False, False
        self.masked: set[str] = set()
        self.saved: Path | None = None
        """The file with the call that had no answer."""
        self._ranges: dict[str, Range] = {}
        self._latest: tuple[str, str | None, dict[str, str]] | None = None
        # A thread of its own is outside the run's autograd, autocast and callbacks.
        self._thread, self._waiting = ThreadPoolExecutor(1), list[Future[None]]()
        _watchers.add(self)

    def __reduce__(self) -> Any:
        """A copy of a watched module gets the watcher of the copy's own `forward`."""
        return getattr, (self.wrapper(), "watcher", None)

    def attach(self, backends: Sequence[Any]) -> None:
        self.backends = backends
        for backend in backends:
            backend.register(self)

    def flush(self) -> None:
        """Waits for the device, and for the report on any call so far."""
        for backend in self.backends:
            backend.settle()
        wait([*self._waiting])

    def ranges(self) -> dict[str, tuple[float, float]]:
        """The least and the greatest finite value that each array of floats has held."""
        self.flush()
        return {name: (low, high) for name, (low, high, _) in self._ranges.items() if low <= high}

    def margin(self, **options: Unpack[Options]) -> Margin:
        """Checks the loss as it was called, and sets its findings against the ranges. Print it."""
        from lossprobe.watcher.margin import margin_of

        if not self.ranges() or self._latest is None:
            raise LossprobeError("the watched loss has not been called yet")
        return margin_of(self.loss, self._ranges, *self._latest, options)

    def note_call(self, library: str, call: Call, ranges: Mapping[str, Range]) -> None:
        self._latest = library, call.autocast, saving.settings_of(call)
        for name, seen in ranges.items():
            if seen.low == -math.inf:
                self.masked.add(name)
            known = self._ranges.get(name, Range(math.inf, -math.inf, seen.dtype))
            ends = [end for end in seen[:2] if math.isfinite(end)]
            low, high = min([known.low, *ends]), max([known.high, *ends])
            self._ranges[name] = Range(low, high, seen.dtype)

    def note_fault(self, fault: Fault, waits: bool) -> None:
        self._waiting = [one for one in self._waiting if not one.done()]
        if len(self._waiting) >= _MOST_WAITING:
            return
        try:
            self._waiting.append(self._thread.submit(self._examine, fault))
        except RuntimeError:  # Python is exiting
            self._examine(fault)
        if waits:
            wait(self._waiting)

    def give_up(self, cause: object) -> None:
        if not self._has_given_up:
            self._has_given_up = True
            _warn(f"a call of the loss could not be watched: {cause}")

    def _examine(self, fault: Fault) -> None:
        try:
            if not self.is_done and (text := _what_happened(fault)):
                self.is_done = True
                _warn(f"{text}\n{self._save(fault)}")
        except Exception as error:
            self.give_up(error)

    def _save(self, fault: Fault) -> str:
        ranks = (backend.rank() for backend in self.backends if fault.library == backend.LIBRARY)
        try:
            self.saved = saving.save(fault, self._path, next(ranks))
        except LossprobeError as error:
            return f"The call was not saved: {error}"
        return saving.advice(self.loss, fault, self.saved)


def _what_happened(fault: Fault) -> str | None:
    """None for a gradient that overflows only because a scaler has multiplied it."""
    what = "a NaN" if fault.is_nan else "an infinity"
    floats = {name: array for name, array in fault.arrays.items() if is_float(array)}
    text = f"the loss's gradient by {', '.join(fault.by)} has" if fault.by else "the loss has"
    with np.errstate(invalid="ignore"):
        tops = {name: float(array.max(initial=-np.inf)) for name, array in floats.items()}
    if bad := [f"{name} holds {top}" for name, top in tops.items() if not top < math.inf]:
        return (
            f"{text} {what}, and its inputs were bad already: {', '.join(bad)}. "
            "The fault lies before the loss."
        )
    text = f"{text} {what}, though its inputs have none"
    text += ", a mask of -inf aside." if any(map(_is_masked, floats.values())) else "."
    if fault.call.overwritten:
        return f"{text} It changes an argument in place, so that is saved as it was left."
    if not fault.by:
        return text
    half = "float16" in (fault.call.autocast, *(array.dtype.name for array in floats.values()))
    recurs = None
    with contextlib.suppress(Exception):
        recurs = fault.recurs()
    if recurs or (recurs is None and not half):
        return text
    if half or not fault.is_nan:
        return None
    return f"{text} It does not recur alone, so it may come from what is done with the loss."


def _is_masked(array: Any) -> bool:
    return bool(array.min(initial=0) == -np.inf)


def _warn(text: str) -> None:
    try:
        warnings.warn_explicit(text, RuntimeWarning, "lossprobe.watch", 0, "lossprobe")
    except RuntimeWarning:  # a filter has made it an error, which would stop the run
        print(text, file=sys.stderr)


@atexit.register
def _flush_all() -> None:
    for watcher in [*_watchers]:
        with contextlib.suppress(Exception):
            watcher.flush()
