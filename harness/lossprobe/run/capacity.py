"""Whether a candidate has room for the widest rows.

`np.eye(classes)[labels]` is a common way to one-hot, and takes 20 GB at 50,000 classes. That would
end in a hang or a killed worker, which says nothing about the loss's arithmetic.
"""

import contextlib
import mmap
import re
import resource
import sys
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from lossprobe.calling.caller import BadOutput, Raised
from lossprobe.measure.case import Case
from lossprobe.measure.evaluator import Evaluator
from lossprobe.measure.row_search import CLASS_COUNTS

GIGABYTES = 2  # 40,000 bytes a class, and less than any table of classes by classes
_OUT_OF_MEMORY = re.compile("MemoryError|out of memory|to allocate|OOM when", re.IGNORECASE)


@dataclass(frozen=True)
class LacksRoom:
    case: Case

    def run(self) -> bool:
        if sys.platform != "linux":  # no other system applies the limit to mapped memory
            return False
        evaluator = Evaluator(self.case)

        def runs_out(classes: int) -> bool:
            x = np.clip(np.full((1, classes), 1 / classes), *self.case.domain)
            try:
                _, raised = evaluator.call((x, np.eye(1, classes)), 1)
            except (Raised, BadOutput) as error:
                raised = {0: str(error)}
            return bool(_OUT_OF_MEMORY.search(raised.get(0, "")))

        runs_out(CLASS_COUNTS[1])  # its library's threads and buffers do not count
        with _memory_capped():
            return runs_out(CLASS_COUNTS[-1])


@contextlib.contextmanager
def _memory_capped() -> Iterator[None]:
    usual = resource.getrlimit(resource.RLIMIT_DATA)
    in_use = int(Path("/proc/self/statm").read_text().split()[5]) * mmap.PAGESIZE
    stricter = (limit for limit in usual if limit != resource.RLIM_INFINITY)
    resource.setrlimit(
        resource.RLIMIT_DATA, (min([in_use + GIGABYTES * 10**9, *stricter]), usual[1])
    )
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_DATA, usual)
