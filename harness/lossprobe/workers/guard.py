"""Brackets every call into a candidate, inside the worker.

It writes the call's deadline and number to a page that the parent reads, so that a hang is noticed
and a death is traced to its inputs. It also gives the candidate a floating-point mode of its own:
one that turns on flush-to-zero keeps it, and the oracle never sees it.
"""

import contextvars
import ctypes
import os
import time
from collections.abc import Callable
from typing import Any

import numpy as np

PAGE_BYTES = 16
DEADLINE, CALL = 0, 1
DEVICE_LOST_STATUS = 109  # no other meaning to a shell, or in sysexits.h

_libc = ctypes.CDLL(None)
_ENVIRONMENT_BYTES = 128  # more than any platform's fenv_t


def _mode_is_default(tiny: float = 5e-324, small: float = 1e-30) -> bool:
    """Subnormals survive and sums round to nearest. Arguments, so that nothing is folded."""
    return tiny * 3 > 0 and 1 + small == 1 - small


class Guard:
    def __init__(self) -> None:
        self.page: Any = memoryview(bytearray(PAGE_BYTES)).cast("d")
        self._default = ctypes.create_string_buffer(_ENVIRONMENT_BYTES)
        _libc.fegetenv(self._default)
        self.forget_candidate()

    def forget_candidate(self) -> None:
        self._candidates: Any = None
        # NumPy keeps `seterr` in a context variable, so the candidate's setting stays its own too.
        self._context = contextvars.Context()
        self._context.run(np.seterr, all="ignore")

    @property
    def is_in_worker(self) -> bool:
        """Only there is the page shared with a parent."""
        return not isinstance(self.page.obj, bytearray)

    @property
    def calls(self) -> int:
        return int(self.page[CALL])

    def start_task(self) -> None:
        self.page[CALL] = 0

    def count_call(self) -> None:
        self.page[CALL] += 1

    def beat(self, seconds: float) -> None:
        """Restarts the clock, for each call of a loop."""
        self.page[DEADLINE] = time.monotonic() + seconds

    def abandon_device(self) -> None:
        """Ends the worker as if within the last call: every later one would raise too."""
        self.beat(60)
        os._exit(DEVICE_LOST_STATUS)

    def run[Result](self, call: Callable[[], Result], seconds: float) -> Result:
        self.beat(seconds)
        if self._candidates is not None:
            _libc.fesetenv(self._candidates)
        try:
            return self._context.run(call)
        finally:
            self._candidates = None
            if not _mode_is_default():
                self._candidates = ctypes.create_string_buffer(_ENVIRONMENT_BYTES)
                _libc.fegetenv(self._candidates)
                _libc.fesetenv(self._default)
            self.page[DEADLINE] = 0


guard = Guard()
