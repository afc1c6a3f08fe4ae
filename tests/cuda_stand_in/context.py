"""The stand-in's queues. Work runs only when it is waited for, so faults show late. They stick."""

import threading
import time
from collections import deque

from cupy.cuda.runtime import CUDARuntimeError

from gpuops.errors import KernelFault

_STATUSES = {"out-of-bounds": 700, "endless": 702, "assertion": 710, "misaligned": 716}
_LAUNCH_FAILED, _NOT_READY, _NOT_WHILE_CAPTURING = 719, 600, 900
_QUEUE_DEPTH = 1024


class Context:
    def __init__(self):
        self.status = 0
        self.pending = deque()  # of a stream and its work, in the order of their calls
        self.freed = []  # memory that pending work may still use
        self._lock = threading.RLock()

    def check(self):
        if self.status:
            raise CUDARuntimeError(self.status)

    def submit(self, stream, work):
        self.check()
        with self._lock:
            self.pending.append((stream, work))
        if len(self.pending) > _QUEUE_DEPTH:
            self.wait()

    def wait(self, stream=None):
        """For all work, or for what CUDA orders with this stream."""
        with self._lock:
            others = deque()
            try:
                while self.pending and not self.status:
                    owner, work = entry = self.pending.popleft()
                    if stream is None or stream.is_ordered_with(owner):
                        work()
                    else:
                        others.append(entry)
            except KernelFault as fault:
                self.status = _STATUSES.get(fault.kind, _LAUNCH_FAILED)
            finally:
                self.pending.extendleft(reversed(others))
            if not self.pending:
                self.freed.clear()
        self.check()


CONTEXT = Context()
_current = threading.local()


class Stream:
    def __init__(self, non_blocking=False):
        self._non_blocking, self._captured = non_blocking, None

    def __enter__(self):
        self._outer, _current.stream = current_stream(), self
        return self

    def __exit__(self, *_):
        _current.stream = self._outer

    def is_ordered_with(self, other):
        is_blocking = not (self._non_blocking or other._non_blocking)
        return self is other or (is_blocking and _NULL_STREAM in (self, other))

    def submit(self, work):
        if self._captured is None:
            CONTEXT.submit(self, work)
        else:
            self._captured.append(work)

    def synchronize(self):
        if self._captured is not None:
            raise CUDARuntimeError(_NOT_WHILE_CAPTURING)
        CONTEXT.wait(self)

    def record(self):
        event = Event()
        self.submit(event.happen)
        return event

    def begin_capture(self):
        self._captured = []

    def end_capture(self):
        graph, self._captured = Graph(self._captured), None
        return graph


_NULL_STREAM = Stream()


def current_stream():
    return getattr(_current, "stream", _NULL_STREAM)


class Graph:
    def __init__(self, works):
        self._works = works

    def launch(self, stream):
        for work in self._works:
            stream.submit(work)


class Event:
    seconds = None

    def happen(self):
        self.seconds = time.perf_counter()


def elapsed_milliseconds(start, stop):
    if None in (start.seconds, stop.seconds):
        raise CUDARuntimeError(_NOT_READY)
    return 1e3 * (stop.seconds - start.seconds)
