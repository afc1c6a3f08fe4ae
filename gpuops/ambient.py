"""State that a `with` block sets for the code inside, and for the threads that work for it."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import Context, ContextVar, copy_context
from typing import Generic, TypeVar

Value = TypeVar("Value")

_shared: dict[int, Context] = {}  # by identity, the latest last


class Ambient(Generic[Value]):
    """A `ContextVar`, except that a thread which has not set it sees the shared value."""

    def __init__(self, name: str, default: Value) -> None:
        self._variable, self._default = ContextVar[Value](name), default

    def get(self) -> Value:
        fallback = self._default
        for context in [*_shared.values()][-1:]:  # a copy, since another thread may empty it
            fallback = context.get(self._variable, fallback)
        return self._variable.get(fallback)

    @contextmanager
    def set(self, value: Value) -> Iterator[None]:
        token = self._variable.set(value)
        try:
            yield
        finally:
            self._variable.reset(token)


@contextmanager
def shared_with_other_threads() -> Iterator[None]:
    """A thread inherits no context, and one from a pool may have started long before."""
    context = copy_context()
    _shared[id(context)] = context
    try:
        yield
    finally:
        del _shared[id(context)]
