"""Every error that gpuops raises on purpose."""

import traceback
from collections.abc import Hashable, Iterable, Sequence
from typing import Any


class GpuopsError(Exception):
    """The base of all gpuops errors."""


class UsageError(GpuopsError, ValueError, TypeError):
    """A declaration, argument or option makes no sense."""


class WrongEntry(UsageError):
    """A kernel's table, or the flags that stand for one, does not fit the code that it names."""


class UnknownOperatorError(GpuopsError, KeyError):
    """No operator is registered under that name."""

    __str__ = Exception.__str__  # KeyError would print the message's repr


class InvalidAttributeError(GpuopsError, ValueError, TypeError):
    """An attribute is unknown, missing, of the wrong type, or breaks its rule."""


class ShapeError(GpuopsError, ValueError):
    """A shape or a layout breaks an operator's rule, or a limit."""


class IndexRangeError(ShapeError, IndexError):
    """A tensor of indices points outside the axis that it indexes."""


class DTypeError(GpuopsError, TypeError):
    """A dtype is unknown, or not one that the operator or kernel takes."""


class StateError(GpuopsError, RuntimeError):
    """A tensor or a plan was used out of order, such as run before allocation."""


class CompileError(GpuopsError, RuntimeError):
    """NVRTC rejected a kernel."""

    _diagnostics: Sequence[Any] = ()  # for reports: the compiler's errors, each with its line


class NoSuchKernel(CompileError):
    """The source compiles, but that name picks none of its kernels, or several."""


class DeviceError(GpuopsError, RuntimeError):
    """The environment cannot run this. It says nothing about the kernel."""


class OutOfMemory(DeviceError):
    """The device, or the sanitizer's shadow of it, has no room."""


class TimeLimit(BaseException):
    """Raised from a signal handler. Like Ctrl-C, it passes a launcher's `except Exception`."""


class KernelFault(GpuopsError, RuntimeError):
    """A kernel, or its launch, did something illegal.

    `kind` names the rule that it broke. `cause` is equal for faults that one change would fix,
    whatever the thread, the offset or the size.
    """

    lacks_acquire = False  # a race between a released access and one that only saw its flag
    _tensor: str | None = None  # the label of the memory that it concerns, where that is known
    _origin: Any = None  # for reports: see `emulator.faults.origin_of`

    def __init__(self, message: str = "", *, kind: str = "fault", cause: Hashable = None) -> None:
        super().__init__(message)
        self.kind, self.cause = kind, cause


class ValidationError(GpuopsError, AssertionError):
    """A kernel's result is wrong."""

    _report: Any = None  # of the check that found it, if one did

    def __init__(self, *args: object, worst: Any = None, comparisons: Any = None) -> None:
        super().__init__(*args)
        self._worst = worst  # for reports: the element furthest past its tolerance, if any
        self._comparisons = comparisons or {}  # and the comparison of each output, by its name


def brief(value: object) -> str:
    """A value for a message: on one line, and cut short if it is long."""
    text = " ".join(map(str.strip, repr(value).splitlines()))
    return text if len(text) <= 100 else text[:97] + "..."


def first_few(names: Iterable[str], most: int) -> str:
    """For a message: so many of them, and a count of the rest."""
    every = list(names)
    return ", ".join(every[:most]) + f" and {len(every) - most} more" * (len(every) > most)


def failure_text(error: BaseException) -> str:
    """Our own errors explain themselves. One from a user's code needs its traceback."""
    if isinstance(error, GpuopsError):
        return str(error)
    return "".join(traceback.format_exception(error)).rstrip()


def suggestion(name: object, known: Iterable[str]) -> str:
    """The end of a message about an unknown name: the nearest known one, or else all."""
    import difflib  # every pytest run loads this module

    names = list(known)
    if nearest := difflib.get_close_matches(str(name), names, n=1):
        return f"did you mean {nearest[0]!r}?"
    if not names:
        return "there are none"
    return "choose from " + ", ".join(names[:20]) + (", ..." if len(names) > 20 else "")
