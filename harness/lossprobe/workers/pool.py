"""Runs tasks on worker processes, and hands back the outcomes in order."""

import collections
import itertools
import tempfile
import threading
from collections.abc import Callable, Generator, Iterable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor, wait
from pathlib import Path
from typing import Any, Protocol, Self

from lossprobe.errors import LossprobeError, SelfCheckError, WorkerFailure
from lossprobe.workers.process import Process


class Task[Outcome](Protocol):
    """Small, picklable, and deterministic for a deterministic candidate."""

    def run(self) -> Outcome: ...


class Pool:
    """Up to `size` workers, each started when it is first needed."""

    def __init__(self, size: int, in_flight: int | None = None) -> None:
        self.size = size
        self.environment: dict[str, str] = {}
        """Where it differs from this process's own."""
        self.variables: dict[str, str] = {}
        """Environment variables for its workers."""
        self._folder = tempfile.TemporaryDirectory(prefix="lossprobe-")
        self.scratch = Path(self._folder.name)
        self._threads = ThreadPoolExecutor(in_flight or size)
        self._lock = threading.Lock()
        self._idle: list[Process] = []
        self._busy: set[Process] = set()
        self._stopping = False

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._stop_busy()
        self._threads.shutdown(cancel_futures=True)
        self.renew()
        self._folder.cleanup()

    def renew(self, unless: Task[bool] | None = None) -> None:
        """Discards the workers, and with them whatever a candidate did to its process."""
        with self._lock:
            idle, self._idle = self._idle, []
            for process in idle:
                if unless is not None and process.alive and process.run(unless) is True:
                    self._idle.append(process)
                else:
                    process.close()

    def run[Outcome](self, task: Task[Outcome]) -> Outcome:
        (outcome,) = self.map([task])
        return outcome

    def run_or[Outcome, Default](self, task: Task[Outcome], default: Default) -> Outcome | Default:
        """For a trial that may crash or hang: the measurement will meet that again."""
        try:
            return self.run(task)
        except WorkerFailure:
            return default

    def map_or[Outcome](
        self, tasks: Sequence[Task[Outcome]], otherwise: Callable[[Any, LossprobeError], Outcome]
    ) -> list[Outcome]:
        """For work that only adds detail: `otherwise(task, error)` stands in where one fails."""
        outcomes: list[Outcome] = []
        while len(outcomes) < len(tasks):
            try:
                outcomes += self.map(tasks[len(outcomes) :])
            except SelfCheckError:
                raise
            except LossprobeError as error:
                outcomes.append(otherwise(tasks[len(outcomes)], error))
        return outcomes

    def map[Outcome](self, tasks: Iterable[Task[Outcome]]) -> Generator[Outcome]:
        """An error, or closing the generator, abandons the tasks still running."""
        remaining = iter(tasks)
        pending: collections.deque[Future[Any]] = collections.deque()
        try:
            while True:
                # A bounded window keeps memory flat however many tasks there are.
                for task in itertools.islice(remaining, max(8 * self.size - len(pending), 0)):
                    pending.append(self._threads.submit(self._run, task))
                if not pending:
                    return
                outcome = pending[0].result()
                pending.popleft()
                yield outcome
        finally:
            if pending:
                running = [future for future in pending if not future.cancel()]
                self._stop_busy()
                wait(running)
                self._stopping = False

    def _stop_busy(self) -> None:
        with self._lock:
            self._stopping = True
            self.kill_busy()

    def kill_busy(self) -> None:
        for process in list(self._busy):
            process.kill()

    def _run(self, task: Task[Any]) -> Any:
        with self._lock:
            if self._stopping:
                return None
            process = self._idle.pop() if self._idle else Process(self.scratch, self.variables)
            self._busy.add(process)
        try:
            return process.run(task)
        finally:
            with self._lock:
                self._busy.remove(process)
                if process.alive and not self._stopping:
                    self._idle.append(process)
                else:
                    process.close()
