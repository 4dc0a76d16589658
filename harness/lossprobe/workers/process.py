"""One worker process, as its parent sees it."""

import contextlib
import json
import mmap
import os
import pickle
import select
import signal
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

from lossprobe.errors import LossprobeError, WorkerFailure
from lossprobe.workers.guard import CALL, DEADLINE, DEVICE_LOST_STATUS, PAGE_BYTES

# Not `multiprocessing`, whose spawn would run the user's main script again.
_BOOT = (
    "import json, sys; sys.path[:] = json.loads(sys.argv.pop());"
    "from lossprobe.workers.main import serve; serve(sys.argv.pop())"
)
_ENVIRONMENT = {
    # Otherwise glibc hands each block's temporaries back to the kernel, at 3 to 4 times the cost.
    "MALLOC_MMAP_THRESHOLD_": str(32 << 20),
    "MALLOC_TRIM_THRESHOLD_": str(64 << 20),
    # There is a worker for each core already.
    "OMP_NUM_THREADS": "1",
    "OPENBLAS_NUM_THREADS": "1",
    "MKL_NUM_THREADS": "1",
    "TF_NUM_INTRAOP_THREADS": "1",
    "XLA_PYTHON_CLIENT_PREALLOCATE": "false",
    "MPLBACKEND": "agg",
}
_POLL_MILLISECONDS = 50
DEVICE_LOST = "a CUDA error that leaves the device unusable, such as a device-side assertion"


def _compile_cache(scratch: Path) -> dict[str, str]:
    """Eager JAX compiles a `scan` or `cond` at every call, and each operation in every worker."""
    ours = {
        "JAX_COMPILATION_CACHE_DIR": str(scratch / "jax"),
        "JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS": "0",
        "JAX_PERSISTENT_CACHE_MIN_ENTRY_SIZE_BYTES": "-1",
    }
    return {} if "JAX_COMPILATION_CACHE_DIR" in os.environ else ours


class Process:
    def __init__(self, scratch: Path, variables: dict[str, str]) -> None:
        descriptor, path = tempfile.mkstemp(dir=scratch)
        os.write(descriptor, bytes(PAGE_BYTES))
        self._page = memoryview(mmap.mmap(descriptor, PAGE_BYTES)).cast("d")
        os.close(descriptor)
        self._child: Any
        self._child = subprocess.Popen(
            [sys.executable, "-P", "-c", _BOOT, path, json.dumps(list(map(str, sys.path)))],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            env={
                **_ENVIRONMENT,
                **_compile_cache(scratch),
                **os.environ,
                **variables,
                "HYPOTHESIS_STORAGE_DIRECTORY": str(scratch),
                "NUMBA_DISABLE_JIT": "0",  # the oracle exists only as compiled code
            },
            start_new_session=True,
        )
        self._replies = select.poll()  # select.select cannot watch a descriptor past 1,023
        self._replies.register(self._child.stdout, select.POLLIN)

    @property
    def alive(self) -> bool:
        return self._child.poll() is None

    def run(self, task: Any) -> Any:
        """The task's result. Raises its error, or `WorkerFailure`."""
        hung = False
        with contextlib.suppress(EOFError, OSError, ValueError, pickle.UnpicklingError):
            pickle.dump(pickle.dumps(task), self._child.stdin)
            self._child.stdin.flush()
            while self.alive and not hung:
                if self._replies.poll(_POLL_MILLISECONDS):
                    outcome = pickle.load(self._child.stdout)
                    if isinstance(outcome, LossprobeError):
                        raise outcome
                    return outcome
                hung = 0 < self._page[DEADLINE] < time.monotonic()
        self.kill()
        code = self._child.wait()
        cause = f"exit status {code}" if code >= 0 else signal.strsignal(-code) or f"signal {-code}"
        cause = DEVICE_LOST if code == DEVICE_LOST_STATUS else cause
        if not hung and not self._page[DEADLINE]:
            raise LossprobeError(f"a worker ended between calls to the candidate ({cause})")
        raise WorkerFailure("no answer in time" if hung else cause, hung, int(self._page[CALL]))

    def kill(self) -> None:
        with contextlib.suppress(ProcessLookupError, PermissionError):
            os.killpg(self._child.pid, signal.SIGKILL)

    def close(self) -> None:
        self.kill()
        self._child.wait()
        for pipe in (self._child.stdin, self._child.stdout):
            with contextlib.suppress(OSError):
                pipe.close()
