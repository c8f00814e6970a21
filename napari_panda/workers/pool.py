"""Running one function over many jobs in child processes, on this computer or on a dask cluster's workers.

A job that crashes its process costs only its own result, and never a worker.
"""

import queue
import threading
from collections.abc import Callable, Generator, Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, Executor, Future, ThreadPoolExecutor, wait
from contextlib import contextmanager
from itertools import islice
from typing import Any, TypeVar

from napari_panda.errors import PandaError
from napari_panda.results.outcome import Outcome
from napari_panda.workers.messages import Call, Ended, Reply, Returned
from napari_panda.workers.process import ChildProcess

Job = TypeVar("Job")
Result = TypeVar("Result")
# An executor, with its way to run a job and how many may be in flight.
Pool = tuple[Executor, Callable[..., Any], Callable[[], int]]
CONNECTING_S = 10


def spread(
    function: Callable[[Job], Result], jobs: Sequence[Job], processes: int = 1, scheduler: str | None = None
) -> Generator[tuple[Job, Result | Outcome], None, None]:
    """Yields each job with its result, or the outcome of its failure, as it finishes. Closing it stops the rest."""
    if not jobs:
        return
    waiting = iter(jobs)
    running: dict[Future, Job] = {}
    with _cluster(scheduler) if scheduler else _here(processes) as (executor, run, room):
        while True:
            for job in islice(waiting, max(room() - len(running), 0)):
                running[executor.submit(run, function, job)] = job
            if not running:
                return
            for future in wait(running, 1, FIRST_COMPLETED).done:  # Windows cannot interrupt an endless wait
                error = future.exception()
                yield (
                    running.pop(future),
                    _crashed(f"Its worker was lost: {error}") if error else future.result(),
                )


def _crashed(message: str) -> Outcome:
    return Outcome.because(PandaError(message, "crashed"))


class _Child:
    """One process, which serves one caller at a time."""

    def __init__(self, threads: int | None = None) -> None:
        self._replies: queue.SimpleQueue[Reply] = queue.SimpleQueue()
        self._process = ChildProcess(lambda _, reply: self._replies.put(reply), threads)
        self._turn = threading.Lock()

    def run(self, function: Callable[[Any], Any], job: object) -> Any:
        with self._turn:
            self._process.send(Call(function, job))
            reply = self._replies.get()
        assert isinstance(reply, Returned | Ended)
        return reply.value if isinstance(reply, Returned) else reply.outcome

    def close(self) -> None:
        self._process.close()
        self._replies.put(Ended(_crashed("It was stopped.")))


@contextmanager
def _here(processes: int) -> Iterator[Pool]:
    children = [_Child() for _ in range(processes)]
    idle = list(children)

    def run(function: Callable[[Any], Any], job: object) -> Any:
        child = idle.pop()
        try:
            return child.run(function, job)
        finally:
            idle.append(child)

    with ThreadPoolExecutor(processes) as threads:
        try:
            yield threads, run, lambda: processes
        finally:
            for child in children:
                child.close()


@contextmanager
def _cluster(address: str) -> Iterator[Pool]:
    from distributed import Client

    try:
        client = Client(address, timeout=CONNECTING_S, set_as_default=False)
    except (OSError, ValueError, TypeError) as error:
        raise PandaError(f"No dask scheduler answers at {address}: {error}") from error

    def room() -> int:
        if client.status != "running":
            raise PandaError(f"The dask scheduler at {address} was lost. The same command goes on from here.")
        return 1 + sum(client.nthreads().values())

    with client:
        yield client.get_executor(pure=False), _on_worker, room


def _on_worker(function: Callable[[Any], Any], job: object) -> Any:
    """A worker's child outlives the job, so that it loads a model only once."""
    from distributed import get_worker

    worker = get_worker()
    return _children.setdefault(worker.id, _Child(worker.state.nthreads)).run(function, job)


_children: dict[str, _Child] = {}
