import os
import subprocess
import timeit

from helpers import command


def best(call, rounds=3):
    return min(timeit.repeat(call, number=1, repeat=rounds))


def process(arguments, env=None, cwd=None):
    """Runs to the end, and gives the peak memory of it or any of its workers, in MB."""
    with subprocess.Popen(
        arguments, stdout=subprocess.DEVNULL, env={**os.environ, **(env or {})}, cwd=cwd
    ) as child:
        _, status, usage = os.wait4(child.pid, 0)
        child.returncode = os.waitstatus_to_exitcode(status)
    assert child.returncode in (0, 1)
    return usage.ru_maxrss / 1024


def lossprobe(*arguments, **options):
    return process(command(*arguments), **options)
