"""Host arrays as a kernel's arguments: in place on the CPU device, and copied for a GPU."""

import re
from collections.abc import Iterator, Sequence

import numpy as np

from gpuops.compiler.program import Program
from gpuops.core.host_arrays import ForeignTensor, HostArray
from gpuops.core.storages import refresh_exposed
from gpuops.core.tensor import Tensor
from gpuops.devices.protocol import Buffer, Device, Launcher
from gpuops.emulator.native.buffers import BorrowedBuffer, GlobalBuffer, host_bytes, misalignment
from gpuops.errors import DTypeError, StateError
from gpuops.numerics.dtypes import as_scalar

_ALIGNMENT = 256  # of a device's allocations
_ADDRESSES = range(1 << 32, 1 << 60)  # of either device

Arrays = dict[int, HostArray]  # by position among the arguments


class Loan:
    """The host arrays of one launch. Those that overlap lie in one buffer, as aliases must."""

    def __init__(self, arrays: Arrays, device: Device) -> None:
        self.tensors: dict[int, Tensor] = {}
        self._arrays, self._device = arrays, device
        self._copies: list[tuple[HostArray, Buffer, int]] = []  # with the buffer's host address
        for group, start, stop in _overlapping(arrays, by_allocation=device.is_cpu):
            (self._borrow if device.is_cpu else self._stage)(group, start, stop)

    def prepare(self) -> None:
        """Takes in what the host has done to the arrays since the last launch."""
        for position, array in self._arrays.items():
            if array.record and array.record.has_moved:
                raise StateError(f"argument {position} was resized after the kernel was bound")
            array.note_host_writes()
        for array, buffer, base in self._copies:
            start, stop = array.span
            buffer.write(start - base, host_bytes(start, stop - start))

    def launch(self, launcher: Launcher, arguments: tuple[np.generic, ...]) -> None:
        self.prepare()
        refresh_exposed()
        launcher(arguments)
        for array, buffer, base in self._copies:
            if array.is_writable:
                start, stop = array.span
                host_bytes(start, stop - start)[:] = buffer.read(start - base, stop - base)

    def _borrow(self, group: Arrays, start: int, stop: int) -> None:
        buffer: GlobalBuffer
        records = (array.record for array in group.values() if array.allocation == (start, stop))
        if record := next(filter(None, records), None):
            buffer, base = record.buffer, record.host - record.start
        else:
            buffer, base = BorrowedBuffer(start, stop - start, _allocated_at(group)), start
        for position, array in group.items():
            low, high = array.span
            window = buffer.window(low - base, high - base, array.is_writable)
            offset = array.address - base
            self.tensors[position] = ForeignTensor(array, self._device, buffer, offset, window)

    def _stage(self, group: Arrays, start: int, stop: int) -> None:
        base = start - misalignment(start, _allocated_at(group)) % _ALIGNMENT
        buffer = self._device.allocate(stop - base)
        for position, array in group.items():
            offset = array.address - base
            self.tensors[position] = ForeignTensor(array, self._device, buffer, offset)
            if 0 not in array.shape:
                self._copies.append((array, buffer, base))


def lend(
    given: Sequence[Tensor | np.generic | HostArray], device: Device, program: Program, kernel: str
) -> tuple[list[Tensor | np.generic], Loan | None]:
    """The arguments, with a tensor or a scalar in place of each host array."""
    arguments: dict[int, Tensor | np.generic] = {}
    arrays: Arrays = {}
    for position, value in enumerate(given):
        if not isinstance(value, HostArray):
            arguments[position] = value
        elif _goes_by_value(value.owner, program, kernel, position):
            arguments[position] = as_scalar(value.owner.astype(value.dtype.newbyteorder("=")))
        elif value.dtype.isnative:
            arrays[position] = value
        else:
            raise DTypeError(
                f"argument {position} of kernel {kernel!r} is an array of {value.dtype}, which a "
                "kernel cannot read"
            )
    if loan := Loan(arrays, device) if arrays else None:
        arguments |= loan.tensors
    return [arguments[position] for position in range(len(given))], loan


def _goes_by_value(array: object, program: Program, kernel: str, position: int) -> bool:
    """As in CuPy, a NumPy array of one element does, unless the kernel wants a pointer there."""
    if not isinstance(array, np.ndarray) or array.size != 1:
        return False
    parameters = program.signature(kernel).parameters
    if position >= len(parameters) or parameters[position].size != 8:
        return True
    parameter = parameters[position]
    if not (parameter.is_pointer or _is_used_as_pointer(program.ptx, parameter.name)):
        # Nothing but a pointer is left, if the value does not fit the parameter.
        fits = array.itemsize == 8 and (array.dtype.kind not in "fc" or parameter.kind == "b")
        return fits or parameter.kind == "f"
    if array.itemsize != 8 or array.dtype.kind not in "iuV":
        return False
    return array.dtype.kind == "V" or not array.ndim or array.item() in _ADDRESSES


def _is_used_as_pointer(ptx: str, parameter: str) -> bool:
    loads = re.finditer(rf"ld\.param\.[ub]64\s+(%\w+),\s*\[{re.escape(parameter)}\]", ptx)
    for load in loads:
        body = ptx[load.end() :].partition(".entry")[0]
        if re.search(rf"cvta\.to\.global\.u64\s+%\w+,\s*{load[1]};|\[{load[1]}[]+]", body):
            return True
    return False


def _allocated_at(group: Arrays) -> int:
    return min(array.allocated_at for array in group.values())


def _overlapping(arrays: Arrays, by_allocation: bool) -> Iterator[tuple[Arrays, int, int]]:
    """Groups of arrays, each with the run of memory that it covers."""
    extents = sorted(
        (array.allocation if by_allocation else array.span, position)
        for position, array in arrays.items()
    )
    group: Arrays = {}
    low = high = 0
    for (start, stop), position in extents:
        if group and start >= high:
            yield group, low, high
            group = {}
        if not group:
            low = high = start
        group[position], high = arrays[position], max(high, stop)
    if group:
        yield group, low, high
