"""What autotune's configurations leave in a kernel's arguments, and whether two agree.

Right configurations differ in the order of their sums, so this looks only for gross differences.
"""

import re
from typing import NamedTuple

import numpy as np

from gpuops.core.host_arrays import HostArray
from gpuops.devices.protocol import Bytes
from gpuops.emulator.native.buffers import WRITTEN, host_bytes
from gpuops.numerics.dtypes import Array, is_float

# By the narrowest type that the PTX names: some 8 of its roundings, and more for float32.
_TOLERANCES = [
    (r"e4m3|e5m2", 2**-2),
    (r"\.bf16", 2**-4),
    (r"\.f16|\.tf32", 2**-7),
    (r"\.f32", 2**-10),
]
_FLOAT64_TOLERANCE = 2**-30
_CANCELLATION = 2**-17  # of the inputs' typical size: what is left of terms that sum to zero


class Contents(NamedTuple):
    """Of an argument's span."""

    data: Bytes
    init_mask: Bytes | None  # None if all is written


Snapshot = dict[str, Contents]  # by argument; one that is as it started is left out


class Memory:
    """A kernel's tensors, with what they held at the start."""

    def __init__(self, arrays: dict[str, HostArray]) -> None:
        self.arrays = arrays
        for array in arrays.values():
            array.note_host_writes()
        self.start = {name: _copy(_contents(array)) for name, array in arrays.items()}

    def snapshot(self) -> Snapshot:
        now = {name: _contents(array) for name, array in self.arrays.items()}
        return {
            name: _copy(contents)
            for name, contents in now.items()
            if not np.array_equal(contents.data, self.start[name].data)
        }

    def restore(self) -> None:
        for name, array in self.arrays.items():
            (data, init_mask), now = self.start[name], _contents(array).data
            if not np.array_equal(data, now):  # an input may be mapped read-only
                now[:] = data
            if init_mask is not None and (record := array.record):
                start = record.start + array.span[0] - record.host
                record.buffer.forget(start, start + data.size)
                record.buffer.init_mask[start : start + data.size] = init_mask

    def values(self, name: str, snapshot: Snapshot) -> tuple[Array, Array]:
        """The elements, and which of them are written."""
        array, (data, init_mask) = self.arrays[name], snapshot.get(name, self.start[name])
        values = np.ndarray(array.shape, array.dtype, data, 0, array.strides)
        if init_mask is None:
            return values, np.ones(array.shape, bool)
        first_bytes = np.ndarray(array.shape, np.uint8, init_mask, 0, array.strides)
        return values, np.asarray(first_bytes == WRITTEN)


def _contents(array: HostArray) -> Contents:
    (start, stop), record = array.span, array.record
    data = host_bytes(start, stop - start)
    if record is None or record.buffer.is_all_written:
        return Contents(data, None)
    shift = record.start - record.host
    return Contents(data, record.buffer.init_mask[start + shift : stop + shift])


def _copy(contents: Contents) -> Contents:
    data, init_mask = contents
    return Contents(data.copy(), None if init_mask is None else init_mask.copy())


def first_difference(memory: Memory, first: Snapshot, other: Snapshot, ptx: str) -> str | None:
    """In words, from the other's side. `ptx` is that of both."""
    for name in memory.arrays:
        if name in first or name in other:
            left, right = (snapshot.get(name, memory.start[name]) for snapshot in (first, other))
            if not np.array_equal(left.data, right.data):
                with np.errstate(all="ignore"):
                    if found := _difference(memory, name, first, other, ptx):
                        return found
    return None


def _difference(
    memory: Memory, name: str, first: Snapshot, other: Snapshot, ptx: str
) -> str | None:
    (a, has_a), (b, has_b), (start, _) = (memory.values(name, at) for at in (first, other, {}))
    if a.dtype.kind == "V" and not is_float(a.dtype):
        return None  # a dtype that gpuops cannot read
    tolerance, floor = 0.0, 0.0
    if is_float(a.dtype) or a.dtype.kind == "c":
        found = (tolerance for pattern, tolerance in _TOLERANCES if re.search(pattern, ptx))
        tolerance, floor = next(found, _FLOAT64_TOLERANCE), _CANCELLATION * _input_size(memory)
        a, b, start = (x.astype("c16" if x.dtype.kind == "c" else "f8") for x in (a, b, start))
    wrong = (has_a != has_b) | (has_a & ~_are_close(a, b, tolerance, floor))
    if not wrong.any():
        return None
    by_a, by_b = (x[has & (x != start)] for x, has in ((a, has_a), (b, has_b)))
    if _are_partial_sums(by_a, by_b, tolerance) or _is_quantised_alike(a, b, wrong):
        return None
    is_by_arrival = "atom." in ptx and by_a.size == by_b.size  # as when a counter deals out slots
    if is_by_arrival and _are_close(np.sort(by_a), np.sort(by_b), tolerance, floor).all():
        return None
    index = np.unravel_index(wrong.argmax(), wrong.shape)
    was, now = (
        (f"{x[index]:.6g}" if tolerance else str(x[index])) if has[index] else "unwritten"
        for x, has in ((a, has_a), (b, has_b))
    )
    element = f"{name}[{', '.join(map(str, index)) or '()'}]"
    return f"{element} is {now} and not {was}; {wrong.sum():,} of {wrong.size:,} elements differ"


def _are_close(a: Array, b: Array, tolerance: float, floor: float) -> Array:
    """|a - b| <= tolerance (|a| + rms(a)) + floor, with the RMS of all but the largest."""
    if not tolerance:
        return np.asarray(a == b)
    sizes = np.abs(a[np.isfinite(a) & (a != 0)])
    usual = sizes[sizes <= 1000 * np.median(sizes)] if sizes.size else np.zeros(1)
    allowed = tolerance * np.sqrt(np.mean(usual**2)) + floor
    return np.asarray(np.isclose(b, a, tolerance, allowed, equal_nan=True))


def _input_size(memory: Memory) -> float:
    sizes = [0.0]
    for name, array in memory.arrays.items():
        if is_float(array.dtype):
            values, is_written = memory.values(name, {})
            sample = np.abs(values[is_written][:4096].astype("f8"))
            sizes += [np.median(finite)] if (finite := sample[np.isfinite(sample)]).size else []
    return float(max(sizes))


def _are_partial_sums(a: Array, b: Array, tolerance: float) -> bool:
    """One for each program: their number depends on the block size, and their sum does not."""
    fewer, more = sorted((a.size, b.size))
    if not fewer or more < 1.5 * fewer:
        return False
    allowed = tolerance * np.linalg.norm(a if a.size == fewer else b)
    return bool(abs(a.sum() - b.sum()) <= allowed)


def _is_quantised_alike(a: Array, b: Array, wrong: Array) -> bool:
    """A few values on the edge between two steps may round either way."""
    if a.dtype.kind not in "iu" or a.itemsize > 1 or wrong.mean() > 0.02:
        return False
    return bool((np.abs(a[wrong].astype(int) - b[wrong]) == 1).all())
