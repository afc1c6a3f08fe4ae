"""Runs groups of cases in processes, so that a case that hangs or crashes costs only itself."""

import math
import multiprocessing
import os
import signal
import time
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from contextlib import suppress
from multiprocessing.connection import Connection, wait
from pathlib import Path
from typing import Generic, NamedTuple, TypeVar

from gpuops.errors import DeviceError, GpuopsError
from gpuops.files import lend_scratch_folder, scratch_folder
from gpuops.jobs.host import blas_thread_limits, describe_exit, describe_timeout

Item = TypeVar("Item")
Result = TypeVar("Result")

_CONTEXT = multiprocessing.get_context("spawn")  # CUDA does not survive a fork
_START_SECONDS = 60  # beyond the timeout of a case
_EXIT_SECONDS = 5


class Job(NamedTuple, Generic[Item, Result]):
    prepare: Callable[[], object]  # once in each worker
    run: Callable[[Sequence[Item]], Iterator[Result]]  # a result for each item of a group, in order
    is_usable: Callable[[], bool]  # asked after each item; if not, the worker is replaced
    lost: Callable[[Item, str], Result]  # for an item whose worker died, with the reason


def run_in_workers(
    job: Job[Item, Result], groups: Iterable[Sequence[Item]], count: int, timeout: float
) -> Generator[list[Result], None, None]:
    """Yields the results that have come since it last did. A timeout of 0 is none."""
    waiting = deque(groups)
    count = min(count, len(waiting))
    workers: list[_Worker[Item, Result]] = []
    try:
        while waiting or any(worker.items for worker in workers):
            while waiting and len(workers) < count:
                workers.append(_Worker(job, timeout or math.inf, count))
            for worker in workers:
                if waiting and not worker.items:
                    worker.take(waiting.popleft())
            busy = [worker for worker in workers if worker.items]
            seconds = min(worker.deadline for worker in busy) - time.monotonic()
            wait([worker.link for worker in busy], min(seconds, 1))
            results: list[Result] = []
            for worker in busy:
                results += worker.collect()
                if worker.link.closed:
                    workers.remove(worker)
                    waiting.extendleft([list(worker.items)] if worker.items else [])
            if results:
                yield results
    finally:
        for worker in workers:
            worker.end(patiently=False)


class _Worker(Generic[Item, Result]):
    def __init__(self, job: Job[Item, Result], timeout: float, count: int) -> None:
        self._job, self._timeout, self._is_ready = job, timeout, False
        self.items: deque[Item] = deque()  # of its group, those that have no result yet
        self.deadline = time.monotonic() + timeout + _START_SECONDS
        self.link, far_end = _CONTEXT.Pipe()
        self._process = _CONTEXT.Process(target=_serve, args=(job, far_end, scratch_folder()))
        limits = blas_thread_limits(count)
        os.environ.update(limits)  # a process can only inherit its environment
        try:
            self._process.start()
        finally:
            far_end.close()
            for name in limits:
                del os.environ[name]

    def take(self, items: Sequence[Item]) -> None:
        self.items.extend(items)
        if self._is_ready:
            self._send_items()

    def collect(self) -> Iterator[Result]:
        """What it has sent, and a result for the item that it has died or hung on."""
        while self.items and self.link.poll():
            try:
                message = self.link.recv()
            except (EOFError, OSError):
                yield self._lose(f"its worker died: {self.end(patiently=True)}")
                return
            if isinstance(message, GpuopsError):
                raise message
            if not self._is_ready:
                self._is_ready = True
                self._send_items()
                continue
            result, is_usable = message
            self.items.popleft()
            self.deadline = time.monotonic() + self._timeout
            yield result
            if not is_usable:
                self.end(patiently=False)
                return
        if self.items and time.monotonic() > self.deadline:
            self.end(patiently=False)
            yield self._lose(describe_timeout(self._timeout))

    def end(self, patiently: bool) -> str:
        """Says how it ended."""
        self._process.join(_EXIT_SECONDS if patiently else 0)
        self._process.kill()
        self._process.join(_EXIT_SECONDS)
        self.link.close()
        return describe_exit(self._process.exitcode or 0)

    def _send_items(self) -> None:
        self.deadline = time.monotonic() + self._timeout
        with suppress(OSError):  # it has died, which `collect` finds
            self.link.send(list(self.items))

    def _lose(self, reason: str) -> Result:
        if not self._is_ready:  # so would the next one, and the next
            raise DeviceError(f"no case could start, since {reason}")
        return self._job.lost(self.items.popleft(), reason)


def _serve(job: Job[Item, Result], link: Connection, scratch: Path) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the main process ends its workers
    lend_scratch_folder(scratch)
    with suppress(EOFError, ConnectionError):  # the main process has gone
        try:
            job.prepare()
            link.send("ready")
            while True:
                for result in job.run(link.recv()):
                    print(end="", flush=True)  # a kill would lose what a launcher has printed
                    link.send((result, job.is_usable()))
        except GpuopsError as error:
            link.send(error)
