"""Whether a candidate has room for the widest rows.

`np.eye(classes)[labels]` is a common way to one-hot, and takes 20 GB at 50,000 classes. That would
end in a hang or a killed worker, which says nothing about the loss's arithmetic.
"""

import re
import sys
from dataclasses import dataclass

import numpy as np

from lossprobe.calling.caller import BadOutput, Raised
from lossprobe.measure.case import Case
from lossprobe.measure.evaluator import evaluator_for
from lossprobe.measure.row_search import CLASS_COUNTS
from lossprobe.workers.quotas import memory_capped

_OUT_OF_MEMORY = re.compile("MemoryError|out of memory|to allocate|OOM when", re.IGNORECASE)


@dataclass(frozen=True)
class LacksRoom:
    case: Case

    def run(self) -> bool:
        if sys.platform != "linux":  # no other system applies the limit to mapped memory
            return False
        evaluator = evaluator_for(self.case)

        def runs_out(classes: int) -> bool:
            x = np.clip(np.full((1, classes), 1 / classes), *self.case.domain)
            try:
                _, raised = evaluator.call((x, np.eye(1, classes)), 1)
            except (Raised, BadOutput) as error:
                raised = {0: str(error)}
            return bool(_OUT_OF_MEMORY.search(raised.get(0, "")))

        runs_out(CLASS_COUNTS[1])  # its library's threads and buffers do not count
        with memory_capped():
            return runs_out(CLASS_COUNTS[-1])
