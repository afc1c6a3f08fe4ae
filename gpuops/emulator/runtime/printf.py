"""A kernel's `printf`, which writes to Python's `sys.stdout` as each thread gets there."""

import ctypes
import re
import struct
from collections.abc import Iterator
from contextlib import contextmanager

from gpuops.emulator.native.abi import BUFFER_SHIFT, MUTED_FORMATS, Launch, Thread, region_at
from gpuops.emulator.options import PrintBudget
from gpuops.emulator.sanitizer.state import is_replay

PRINTF = "gpuops_printf"
FAILED = -2  # printf's own results are the number of arguments, or -1 for no format

_CONVERSION = re.compile(
    rb"%(?P<flags>[-+ #0]*)(?P<width>\*|\d*)(?:\.(?P<precision>\*|\d*))?"
    rb"(?P<size>hh|h|ll|[ljzt])?(?P<kind>[%cdiouxXpeEfFgGaAs])"
)
_INTEGERS = {None: "i", b"hh": "b", b"h": "h"}  # the other sizes are 64 bits
_MAX_FIELD = 1 << 16

_budgets: list[PrintBudget] = []  # of the launch that is running
_interruptions: list[BaseException] = []


class _BadAddress(Exception):
    """It lies in no allocation, or its string runs past the end of one."""


class _Call:
    def __init__(self, launch: Launch, thread: Thread, values: int) -> None:
        self._launch, self._thread, self._next = launch, thread, values
        self.count = 0

    def _read(self, address: int, most: int) -> bytes:
        region = region_at(self._launch, address)
        offset = address - region.address
        if not 0 <= offset < region.size:
            raise _BadAddress
        start = region.host + offset + self._thread.index * region.thread_stride
        return ctypes.string_at(start, min(most, region.size - offset))

    def string(self, address: int, most: int | None = None) -> bytes:
        text = b""
        while b"\0" not in text and (most is None or len(text) < most):
            text += self._read(address + len(text), 256)
        return text.partition(b"\0")[0][:most]

    def _take(self, code: str) -> int | float:
        """The next argument. Each is aligned to its size, and has at least 4 bytes."""
        size = max(struct.calcsize(code), 4)
        address = self._next + -self._next % size
        if len(data := self._read(address, size)) < size:
            raise _BadAddress
        self._next, self.count = address + size, self.count + 1
        value: int | float = struct.unpack_from(code, data)[0]
        return value

    def convert(self, match: re.Match[bytes]) -> bytes:
        kind, flags = match["kind"], match["flags"]
        if kind == b"%":
            return kind
        width, precision = (
            int(self._take("i")) if field == b"*" else None if field is None else int(field or 0)
            for field in match.group("width", "precision")
        )
        flags += b"-" * ((width or 0) < 0)
        precision = None if precision is None or precision < 0 else min(precision, _MAX_FIELD)
        layout = b"%" + flags + (b"%d" % min(abs(width), _MAX_FIELD) if width else b"")
        if kind == b"s":
            address = int(self._take("Q"))
            text = self.string(address, precision) if address else b"(null)"
            return _c_format(layout + kind, text)
        layout += b"" if precision is None else b".%d" % precision
        if kind in b"eEfFgGaA":
            return _c_format(layout + kind, ctypes.c_double(self._take("d")))
        if kind == b"c":
            return _c_format(layout + kind, int(self._take("B")))
        if kind == b"p":
            return _c_format(layout + kind, ctypes.c_void_p(int(self._take("Q"))))
        code = _INTEGERS.get(match["size"], "q")
        value = int(self._take(code if kind in b"di" else code.upper()))
        return _c_format(layout + b"ll" + kind, ctypes.c_longlong(value))


def _c_format(layout: bytes, value: object) -> bytes:
    """As CUDA does, this leaves the digits to the host's C library."""
    size = _SNPRINTF(None, ctypes.c_size_t(0), layout, value) + 1
    text = ctypes.create_string_buffer(size)
    _SNPRINTF(text, ctypes.c_size_t(size), layout, value)
    return text.raw[:-1]


_SNPRINTF = ctypes.CDLL(None).snprintf


def _write(text: str, budget: PrintBudget) -> bool:
    """False once the budget is spent."""
    if min(budget.characters, budget.lines) < 0:
        return False
    budget.characters -= len(text)
    budget.lines -= text.count("\n")
    fits = min(budget.characters, budget.lines) >= 0
    print(text if fits else "[gpuops leaves out the rest of what printf writes]\n", end="")
    return fits


def _printf(launch: int, thread: int, format: int, values: int) -> int:
    try:
        if not format:
            return -1
        abi = Launch.from_address(launch)
        call = _Call(abi, Thread.from_address(thread), values)
        text = _CONVERSION.sub(call.convert, call.string(format))
        if is_replay(launch) or not _write(text.decode(errors="replace"), _budgets[-1]):
            slot = (format >> BUFFER_SHIFT) % MUTED_FORMATS
            abi.muted_formats[slot], abi.muted_results[slot] = format + 1, call.count
    except _BadAddress:
        return FAILED
    except BaseException as error:  # Ctrl-C or a closed pipe, which ctypes would swallow
        _interruptions.append(error)
        return FAILED
    return call.count


_CALLBACK = ctypes.CFUNCTYPE(ctypes.c_int32, *[ctypes.c_uint64] * 4)(_printf)
PRINTF_ADDRESS = ctypes.cast(_CALLBACK, ctypes.c_void_p).value


@contextmanager
def printing_within(budget: PrintBudget) -> Iterator[None]:
    """Around a launch. Raises what stopped a `printf`, if that was no fault of the kernel."""
    _budgets.append(budget)
    try:
        yield
    finally:
        _budgets.pop()
    if _interruptions:
        raise _interruptions.pop()
