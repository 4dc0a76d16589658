"""A worker's main loop: pickled tasks in, pickled outcomes out."""

import ctypes
import gc
import mmap
import os
import pickle
import queue
import signal
import sys
import threading
import warnings
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

from lossprobe.errors import InternalError, LossprobeError
from lossprobe.loading import scripts
from lossprobe.workers.guard import PAGE_BYTES, guard

_PR_SET_PDEATHSIG = 1


def serve(page_path: str) -> None:
    if sys.platform == "linux":  # `_listen` cannot run while C code holds the interpreter's lock
        ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)
    requests, replies = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
    nowhere = os.open(os.devnull, os.O_RDWR)
    for descriptor in (0, 1, 2):
        os.dup2(nowhere, descriptor)
    with Path(page_path).open("r+b") as file:
        guard.page = memoryview(mmap.mmap(file.fileno(), PAGE_BYTES)).cast("d")
    warnings.simplefilter("ignore")
    np.seterr(all="ignore")
    if scripts.REFUSES_TRAINING in os.environ:
        scripts.refuse_training()

    inbox: queue.SimpleQueue[bytes] = queue.SimpleQueue()
    threading.Thread(target=_listen, args=(requests, inbox), daemon=True).start()
    # The first task imports a great deal that never becomes garbage; scanning it costs an eighth.
    usual = gc.get_threshold()
    gc.set_threshold(100_000)
    while True:
        pickle.dump(_attempt(inbox.get()), replies)
        replies.flush()
        if gc.get_threshold() != usual:
            gc.freeze()
            gc.set_threshold(*usual)


def _listen(requests: BinaryIO, inbox: queue.SimpleQueue[bytes]) -> None:
    """Ends the worker and its children when the parent goes, even in the middle of a hang."""
    try:
        while True:
            inbox.put(pickle.load(requests))
    finally:
        os.killpg(0, signal.SIGKILL)


def _attempt(request: bytes) -> Any:
    guard.start_task()
    try:
        return pickle.loads(request).run()
    except LossprobeError as error:
        return error
    except Exception as error:
        return InternalError.of(error)
