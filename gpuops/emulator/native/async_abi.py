"""The ABI structs of a block's asynchronous units: its mbarriers, and its copies in flight."""

import ctypes

from gpuops.emulator.native.abi import WARP_SIZE, Struct, words
from gpuops.emulator.native.ir import U64

MAX_MBARRIERS, MAX_TRANSFERS = 4096, 16384  # of a block, at one time
MAX_RANK = 5
_MAX_THREADS = 1024


class TransferQueue(ctypes.Structure):
    _fields_ = (*words("first last"),)


class Mbarrier(TransferQueue):
    """The 8 bytes in shared memory hold only the number of this record."""

    _fields_ = (
        *words("address is_valid"),
        *words("phase expected pending"),  # the last two count arrivals
        *words("expected_bytes arrived_bytes bytes_in_flight"),  # of this phase
        *words("arrival_site"),  # of the latest, plus one
        *words("seen_phase unseen_phases"),  # of a wait that succeeded, and those that none saw
        *words("arrivals completed"),  # what has been released: so far, and by the last phase
    )


class BulkGroups(TransferQueue):
    """A thread's copies to global memory. It lies in the thread's register file."""

    _fields_ = (*words("committed"),)


class Transfer(ctypes.Structure):
    """A copy between a dense tile of shared memory and a box. A plain bulk copy has one row."""

    _fields_ = (
        *words("next site is_load reduction bytes"),
        *words("issued_at"),  # in the sanitizer's time
        *words("group is_read"),  # of a store
        *words("queue queue_end"),  # if it stands for a thread's `cp.async` copies instead
        *words("tile pitch swizzle"),  # the last masks the address bits that pick the pattern
        *words("base type element_bytes"),
        ("fill", ctypes.c_uint64 * 2),  # or the whole value of an `st.async`, which has no elements
        *((name, ctypes.c_uint64 * MAX_RANK) for name in ("extents", "strides")),
        *((name, ctypes.c_uint64 * MAX_RANK) for name in ("starts", "counts", "steps")),
    )


class AsyncUnits(ctypes.Structure):
    """All before `mbarriers` is zero when a block starts. The rest is touched only when used."""

    _fields_ = (
        *words("mbarrier_count transfer_count transfers_in_use free_transfer"),
        ("registers", ctypes.c_uint64 * (_MAX_THREADS // WARP_SIZE)),  # by `setmaxnreg`
        ("has_polled", ctypes.c_uint8 * _MAX_THREADS),  # its last wait returned false
        ("mbarriers", Mbarrier * MAX_MBARRIERS),
        ("transfers", Transfer * MAX_TRANSFERS),
    )


def clear_async_units(launch: Struct) -> None:
    """For a new block. Most kernels have none."""
    code = launch.address.code
    with code.when(launch["async_units"].differs(0)):
        launch.pointer("async_units").fill(0, code.constant(U64, AsyncUnits.mbarriers.offset))
