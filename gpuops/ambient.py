"""State that a `with` block sets for the code inside, and for the threads that work for it."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import Context, ContextVar, copy_context
from typing import Generic, TypeVar

Held = TypeVar("Held")

_shared: dict[int, Context] = {}  # by identity, the latest last


class Ambient(Generic[Held]):
    """A `ContextVar`, except that a thread which has not set it sees the shared value."""

    def __init__(self, name: str, default: Held) -> None:
        self._variable, self._default = ContextVar[Held](name), default

    def get(self) -> Held:
        fallback = self._default
        for context in [*_shared.values()][-1:]:  # a copy, since another thread may empty it
            fallback = context.get(self._variable, fallback)
        return self._variable.get(fallback)

    @contextmanager
    def set(self, value: Held) -> Iterator[None]:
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
