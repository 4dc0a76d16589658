"""How many workers this process can afford. A container sees the host's cores and memory."""

import contextlib
import math
import mmap
import os
import resource
import sys
from collections.abc import Iterator
from pathlib import Path

GIGABYTES = 2  # 40,000 bytes a class, and less than any table of classes by classes
_WORKER_BYTES = 1 << 30  # what one takes with TensorFlow loaded


def affordable_workers(root: Path = Path("/")) -> int:
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    memory = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    limits = [cores or 1, memory // _WORKER_BYTES]
    for folder in _control_groups(root):
        for names in (["cpu.max"], ["cpu.cfs_quota_us", "cpu.cfs_period_us"]):
            with contextlib.suppress(OSError, ValueError):  # absent, or "max"
                text = " ".join((folder / name).read_text() for name in names)
                quota, period = map(int, text.split())
                limits += [math.ceil(quota / period)] * (quota > 0)
        for name in ("memory.max", "memory.limit_in_bytes"):
            with contextlib.suppress(OSError, ValueError):
                limits.append(int((folder / name).read_text()) // _WORKER_BYTES)
    return max(min(limits), 1)


def _control_groups(root: Path) -> Iterator[Path]:
    """This process's own and those above them, of version 1 or 2."""
    with contextlib.suppress(OSError):
        for line in (root / "proc/self/cgroup").read_text().splitlines():
            _, controllers, path = line.split(":", 2)
            own = Path(path.lstrip("/"))
            yield from (
                root / "sys/fs/cgroup" / controllers / folder for folder in (own, *own.parents)
            )


@contextlib.contextmanager
def memory_capped() -> Iterator[None]:
    """Only on Linux does the limit apply to mapped memory."""
    if sys.platform != "linux":
        yield
        return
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
