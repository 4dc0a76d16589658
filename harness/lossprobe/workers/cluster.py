"""The pool, on Dask. Each Dask thread keeps a `Process`, so a crash never reaches Dask's worker."""

import contextlib
import logging
import pickle
import sys
import time
import uuid
from typing import Any

import distributed

from lossprobe.errors import FatalError, LossprobeError
from lossprobe.loading import upload
from lossprobe.workers import machine
from lossprobe.workers.pool import Pool, Task

_CONNECT_SECONDS = 10
_FIRST_WORKER_SECONDS = 600  # a cluster that scales up must first be given a machine
_MOST_IN_FLIGHT = 1024
_RECOUNT_SECONDS = 5


class ClusterError(FatalError):
    """The cluster cannot go on with this run."""


class _Outpost(distributed.WorkerPlugin):  # type: ignore[misc]
    """A run's local pool on each Dask worker, also on those that join later."""

    def __init__(self, parcels: list[upload.Parcel], packages: list[str]) -> None:
        self._parcels, self._packages = parcels, packages

    def setup(self, worker: Any) -> None:
        self.pool, self.generation = Pool(worker.state.nthreads), 0
        self.pool.variables = upload.unpack(self._parcels, self.pool.scratch)
        self.machine = machine.describe(self._packages)

    def teardown(self, worker: Any) -> None:
        self.pool.close()


def _describe(name: str, dask_worker: Any) -> dict[str, str]:
    return dict(dask_worker.plugins[name].machine)


def _abandon(name: str, dask_worker: Any) -> None:
    dask_worker.plugins[name].pool.kill_busy()


def _run_there(name: str, generation: int, task: bytes) -> tuple[dict[str, str], Any]:
    outpost = distributed.get_worker().plugins[name]
    if outpost.generation != generation:
        outpost.generation = generation
        outpost.pool.renew()
    try:
        return outpost.machine, outpost.pool.run(pickle.loads(task))
    except LossprobeError as error:
        return outpost.machine, error


class ClusterPool(Pool):
    def __init__(self, address: str, parcels: list[upload.Parcel], packages: list[str]) -> None:
        logging.getLogger("distributed").setLevel(logging.CRITICAL)
        self._name, self._generation = f"lossprobe-{uuid.uuid4()}", 0
        self._futures: set[Any] = set()
        with contextlib.ExitStack() as opened:
            try:
                self._client = opened.enter_context(
                    distributed.Client(address, timeout=_CONNECT_SECONDS, set_as_default=False)
                )
                self._await_a_worker()
                self._client.register_plugin(_Outpost(parcels, packages), self._name)
                opened.callback(self._client.unregister_worker_plugin, self._name)
                machines = self._client.run(_describe, self._name)
            except Exception as error:
                raise LossprobeError(
                    f"cannot use the Dask cluster at {address}: {error}"
                ) from error
            self._machine = next(iter(machines.values()))
            for described in machines.values():
                self._require_alike(described)
            super().__init__(1, _MOST_IN_FLIGHT)
            self._recount()
            self._opened = opened.pop_all()
        self.environment = self._machine

    def _await_a_worker(self) -> None:
        """With a task pending, since an adaptive cluster grows only for work."""
        if not self._client.nthreads():
            print("lossprobe: waiting for the cluster's first worker", file=sys.stderr)
            self._client.submit(int, pure=False).result(_FIRST_WORKER_SECONDS)

    def _recount(self) -> None:
        """So that workers that join get tasks too."""
        self.size = max(sum(self._client.nthreads().values()), 1)
        self._counted = time.monotonic()

    def _require_alike(self, other: dict[str, str]) -> None:
        names = (self._machine.keys() | other.keys()) - {"cpu"}
        differences = [
            f"{name} ({self._machine.get(name)} and {other.get(name)})"
            for name in sorted(names)
            if self._machine.get(name) != other.get(name)
        ]
        if differences:
            raise ClusterError(
                f"Dask workers differ in {', '.join(differences)}; their results cannot be merged"
            )

    def renew(self, unless: Task[bool] | None = None) -> None:
        self._generation += 1

    def close(self) -> None:
        super().close()
        with contextlib.suppress(Exception):  # the scheduler may be gone
            self._opened.close()

    def kill_busy(self) -> None:
        if self._futures:
            with contextlib.suppress(Exception):
                self._client.cancel(list(self._futures))
                self._client.run(_abandon, self._name)

    def _run(self, task: Task[Any]) -> Any:
        with self._lock:
            if self._stopping:
                return None
            # As bytes, or Dask would take the task apart in search of futures.
            future = self._client.submit(
                _run_there, self._name, self._generation, pickle.dumps(task), pure=False
            )
            self._futures.add(future)
        try:
            described, outcome = future.result()
            if time.monotonic() > self._counted + _RECOUNT_SECONDS:
                self._recount()
        except Exception as error:
            raise ClusterError(f"the Dask cluster lost a task: {error!r}") from error
        finally:
            self._futures.discard(future)
        self._require_alike(described)
        if isinstance(outcome, LossprobeError):
            raise outcome
        return outcome
