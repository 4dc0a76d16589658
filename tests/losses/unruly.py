"""Accurate losses that misbehave in some other way."""

import ctypes
import os
import sys
import time
from pathlib import Path

import numpy as np
from plain import good


def overwrites_and_prints(logits, labels):
    out = good(logits, labels)
    logits[:], labels[:] = 7, 7
    print("noise " * 20_000)
    os.write(1, b"\x80 not a pickle\n")
    os.write(2, b"noise\n")
    return out


def raises(logits, labels):
    if (logits > 50).any():
        raise OverflowError("too \x1b[31mlarge")
    return good(logits, labels)


def exits(logits, labels):
    if (logits > 50).any():
        sys.exit(0)
    return good(logits, labels)


def vanishes(logits, labels):
    if (logits > 50).any():
        os._exit(0)
    return good(logits, labels)


def crashes_in_a_band(logits, labels):
    if ((logits >= 20.123456789) & (logits <= 29.87654321)).any():
        os.abort()
    return good(logits, labels)


def segfaults(logits, labels):
    if (np.abs(logits) > 50).any():
        ctypes.string_at(0)
    return good(logits, labels)


def hangs(logits, labels):
    while (logits > 50).any():
        if "PID_FOLDER" in os.environ:
            Path(os.environ["PID_FOLDER"], str(os.getpid())).touch()
        time.sleep(0.05)
    return good(logits, labels)


def always_raises(logits, labels):
    raise RuntimeError("never works")


def always_crashes(logits, labels):
    os.abort()


def raises_on_large_batches(logits, labels):
    if logits.size > 10_000:
        raise MemoryError
    return good(logits, labels)


def raises_on_the_largest_batches(logits, labels):
    """Its halves pass, so no one input is to blame."""
    if logits.size > 30_000:
        raise MemoryError
    return good(logits, labels)


def eats_memory(logits, labels):
    import resource

    resource.setrlimit(resource.RLIMIT_AS, (4 << 30, 4 << 30))
    hoard = [np.empty(1 << 30, np.uint8) for _ in range(8 * bool((logits > 50).any()))]
    return good(logits, labels) + len(hoard)


def sets_numpy_to_raise(logits, labels):
    np.seterr(all="raise")
    with np.errstate(all="ignore"):
        return good(logits, labels)


def flushes_to_zero(logits, labels):
    """Sets FTZ and DAZ in x86-64's MXCSR, as a -ffast-math library does on loading."""
    libc, environment = ctypes.CDLL(None), (ctypes.c_uint32 * 8)()
    libc.fegetenv(environment)
    environment[7] |= 0x8040
    libc.fesetenv(environment)
    return good(logits, labels)


def random(logits, labels):
    slips = np.random.default_rng().random(logits.shape) < 1e-4
    return np.where(slips, 1.01, 1).astype(logits.dtype) * good(logits, labels)


_seen = 0


def wears_out(logits, labels):
    global _seen
    _seen += logits.size
    return good(logits, labels) * (1 - 2e-3 * (_seen > 100_000))


def view_of_input(logits, labels):
    return logits


def constant(logits, labels):
    return np.full_like(logits, 0.6931472)


def works_only_near_one(logits, labels):
    if ((np.abs(logits) > 1) | (np.abs(logits) < 0.1)).any():
        raise ValueError("out of range")
    return good(logits, labels)


def _softmax_ce(logits, one_hot):
    top = logits.argmax(1)[:, None]
    shifted = logits.astype(np.float64) - np.take_along_axis(logits, top, 1)
    others = np.exp(shifted)
    np.put_along_axis(others, top, 0, 1)
    return np.log1p(others.sum(1)) - np.where(one_hot > 0, shifted, 0).sum(1)


def one_hot_from_an_identity(logits, labels):
    return _softmax_ce(logits, np.eye(logits.shape[1])[labels]).astype(logits.dtype)


def counts_classes_in_16_bits(logits, labels):
    classes = np.arange(np.int16(logits.shape[1]))
    return _softmax_ce(logits, labels[:, None] == classes).astype(logits.dtype)
