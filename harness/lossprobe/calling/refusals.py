"""Tells a refusal, which may narrow a default, from a fault, which is a finding."""

import dis
import re
import traceback
from typing import NamedTuple

from lossprobe.loading.sources import source_among

_SLIPS = (NameError, AttributeError, ImportError, SyntaxError)
_MISCALL = re.compile(r"keyword argument|positional argument|not callable|not understood")
_RAISE = dis.opmap["RAISE_VARARGS"]
# How NumPy, Cython, Numba and the frameworks word a type that they have no code for.
_NO_KERNEL = re.compile(r"not implemented for|No OpKernel|find device for|no kernel", re.I)
_SORTS = {
    "dtype": re.compile(r"type|float|half|double|signature|not supported|unsupported", re.I),
    "soft": re.compile(r"^KeyError|label|target|class|binary|continuous", re.I),
    "nan": re.compile(""),
}


class Failure(NamedTuple):
    """What is kept of a candidate's exception. The exception itself would keep its arrays alive."""

    message: str
    misspelt: bool
    """A name that nothing defines, whatever the input."""
    slip: bool
    """That, or a call or an attribute that does not exist."""
    explicit: bool
    """From a `raise` or an `assert` in the candidate's own code."""

    @classmethod
    def of(cls, error: BaseException) -> Failure:
        last, explicit = error.__traceback__, False
        while last is not None and last.tb_next is not None:
            last = last.tb_next
        if last is not None:
            code = last.tb_frame.f_code
            explicit = code.co_code[last.tb_lasti] == _RAISE and bool(
                source_among([(code.co_filename, last.tb_lineno)])
            )
        slip = isinstance(error, _SLIPS) or bool(_MISCALL.search(str(error)))
        misspelt = isinstance(error, NameError) or (slip and str(error).startswith("module "))
        message = f"KeyError: {error}" if type(error) is KeyError else str(error)
        return cls(message, misspelt, slip, explicit)

    def refuses(self, sort: str) -> bool:
        """Whether it turns down, on purpose, a `dtype`, `soft` labels or `nan`."""
        return not self.slip and (
            self.explicit or self.lacks_kernel or bool(_SORTS[sort].search(self.message))
        )

    @property
    def lacks_kernel(self) -> bool:
        return bool(_NO_KERNEL.search(self.message))


def is_our_own(error: BaseException, entry: object) -> bool:
    """A missing name met before the candidate was entered, through the code object `entry`."""
    frames = list(traceback.walk_tb(error.__traceback__))
    entered = any(frame.f_code is entry for frame, _ in frames) or source_among(
        (frame.f_code.co_filename, line) for frame, line in frames
    )
    return isinstance(error, _SLIPS) and not entered
