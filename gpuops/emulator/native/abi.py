"""The ABI structs that Python and generated code share, and the layout of device addresses."""

import ctypes
from enum import IntEnum, IntFlag
from typing import Any, Self

from gpuops.emulator.native.ir import POINTER, U64, Cell, Value, ValueLike
from gpuops.emulator.targets import MAX_CLUSTER_SIZE

WARP_SIZE = 32
WARPGROUP_SIZE = 4 * WARP_SIZE
WHOLE_WARP = (1 << WARP_SIZE) - 1
BARRIERS = 16
WIDEST_ACCESS = 16
MUTED_FORMATS = 32
PAGE_BYTES = 1 << 10  # the sanitizer allocates shadow memory a page at a time

# An address is a slot number above an offset. Each buffer or variable sits in the middle of its
# own slot, so a stray address still tells which one it strayed from, in either direction.
# Buffers have 64-bit addresses. Shared, local and parameter variables lie below 2^32, as PTX
# keeps some in 32-bit registers, and their generic address is the same number.
BUFFER_SHIFT, BUFFER_SLOTS = 40, 1 << 20
VARIABLE_SHIFT, VARIABLE_SLOTS = 22, 1 << 10
VARIABLES_END = VARIABLE_SLOTS << VARIABLE_SHIFT
SHARED_WINDOW = 1 << 18  # shared variables lie apart even modulo this


def slot_address(slot: int, shift: int) -> int:
    return slot << shift | 1 << shift - 1


class Rights(IntFlag):
    """What a region allows, or an access needs. A generic read needs nothing."""

    GENERIC = 0
    GLOBAL = 1
    CONST = 2
    SHARED = 4
    LOCAL = 8
    PARAM = 16
    WRITE = 32
    ALIASED = 64  # read-only, but a write through another region may race with its reads
    CLUSTER = 128  # the shared memory of any block in the cluster


class ThreadState(IntEnum):
    DONE = 0
    READY = 1
    AT_BARRIER = 2
    AT_WARP_OPERATION = 3
    AT_ACTIVEMASK = 4
    POLLING = 5  # gives way to the other threads, in a loop that may be waiting for one
    FAULTED = 6
    AT_CLUSTER_BARRIER = 7


class Suspension(IntEnum):
    """Why a block has given way to others before its end."""

    NONE = 0
    FOR_ANY_BLOCK = 1  # it keeps reading flags in global memory
    FOR_ITS_CLUSTER = 2  # it keeps polling something else
    AT_CLUSTER_BARRIER = 3


class Stop(IntEnum):
    """Why a launch ended early, other than at a site of its own."""

    NONE = 0
    INTERRUPTED = 1
    OUT_OF_LOOPS = 2
    OUT_OF_PAGES = 3
    RACE = 4


# What lanes wait for. The other warp operations go by a 32-bit hash of their mnemonic.
SYNCWARP = 0
ARRIVAL = 1 << 32  # plus the barrier's number
MATRIX_INSTRUCTIONS = 2 << 32  # plus the number of the first in a batch
WARPGROUP_INSTRUCTIONS = 3 << 32  # the same, for a batch that four warps run together


def words(names: str) -> list[tuple[str, type[Any]]]:
    return [(name, ctypes.c_uint64) for name in names.split()]


class Region(ctypes.Structure):
    """A buffer or a variable. Slot 0 holds an empty one, which stands for every bad address."""

    _fields_ = (
        *words("address size rights"),
        *words("host thread_stride"),  # a local variable has one copy for each thread
        *words("origin"),  # the address of its first page
        *words("init_mask"),  # from a byte to its initcheck byte, which is 0xFF once written
        *words("pages all_written"),  # its page directory, and whether to ignore the init mask
        *words("host_start host_stop"),  # of the whole buffer; what lies outside is someone else's
        *words("alias_shift"),  # from an address in a window to that byte's address in the buffer
    )


class Thread(ctypes.Structure):
    _fields_ = (
        *words("index x y z state"),
        *words("site fault_address"),  # where it waits or failed
        *words("resume registers"),  # where to carry on, and its register file
        *words("operation members offered"),  # what it waits for, with whom, and its operand
        *words("group published votes"),  # on release: who came, its operand, their predicates
        *words("call"),  # names the `__syncthreads()` that it waits at, if it is one
        *words("cluster_arrivals cluster_waits"),  # so far, at the cluster's barrier
    )


class Cluster(ctypes.Structure):
    _fields_ = (
        *words("phase has_news"),  # of its barrier, and whether a thread has come or gone lately
        *words("arrivals completed"),  # what has been released: so far, and by the last phase
        ("threads", ctypes.c_uint64 * MAX_CLUSTER_SIZE),  # by rank
        ("async_units", ctypes.c_uint64 * MAX_CLUSTER_SIZE),
        *words("proxy_fence_time"),  # of the latest in any of its blocks
    )


class MatrixInstruction(ctypes.Structure):
    """`run(launch, warp, instruction)` does it for a whole warp, and gives a lane that faults."""

    _fields_ = (*words("run plan site is_last offsets"),)  # of its operands, in a register file


class Moves(ctypes.Structure):
    """How the results of approximate instructions are moved, in a kernel made movable."""

    _fields_ = (
        *words("only"),  # the key of the one site that moves, or 0 for all
        *words("is_mirrored"),  # each result then moves the other way
        ("past_range", ctypes.c_double),  # the largest argument so far that has no error bound
    )


class Launch(ctypes.Structure):
    _fields_ = (
        *words("grid_x grid_y grid_z block_x block_y block_z"),
        *words("cluster_x cluster_y cluster_z cluster_size"),
        # Of the block that is running, up to `thread_count`.
        *words("index_x index_y index_z threads variables cluster cluster_rank async_units"),
        # By barrier: the warps that have arrived without waiting, and the threads that it needs.
        ("arrived_warps", ctypes.c_uint64 * BARRIERS),
        ("barrier_counts", ctypes.c_uint64 * BARRIERS),
        *words("thread_count buffers variable_count"),
        ("warp_order", ctypes.c_uint8 * WARP_SIZE),
        ("lane_order", ctypes.c_uint8 * WARP_SIZE),
        *words("are_ranks_reversed started_blocks suspension has_moved_on"),
        *words("flag_reads"),  # strong reads that may be of global memory
        *words("parameters dynamic_shared descriptors"),  # a descriptor for each site
        *words("loops loop_limit block_loops_end max_loops next_check"),
        *words("python_thread save_thread restore_thread check_signals"),
        *words("stop is_sanitized has_flags"),  # some access observes what other threads write
        *words("matrix_instructions failed_lane"),
        *words("moves runs_whole_blocks"),  # whether one call of the kernel does
        *words("counters"),  # of line coverage
        *words("resumptions last_stall stalls idle_time"),  # see async_units/stalls.py
        # By slot: the address, plus 1, of a format that prints nothing, and printf's result.
        ("muted_formats", ctypes.c_uint64 * MUTED_FORMATS),
        ("muted_results", ctypes.c_uint64 * MUTED_FORMATS),
    )


def region_at(launch: Launch, address: int) -> Region:
    """The buffer or variable whose slot holds an address. Generated code has `region_of`."""
    table, slot, count = launch.buffers, address >> BUFFER_SHIFT, BUFFER_SLOTS
    if address < VARIABLES_END:
        table, slot, count = launch.variables, address >> VARIABLE_SHIFT, launch.variable_count
    return Region.from_address(table + (slot if slot < count else 0) * ctypes.sizeof(Region))


class Struct:
    """An ABI struct, as generated code sees it."""

    def __init__(self, layout: type[ctypes.Structure], address: Value) -> None:
        self.layout, self.address = layout, address

    def field(self, name: str) -> Value:
        return self.address.offset(getattr(self.layout, name).offset)

    def __getitem__(self, name: str) -> Value:
        return self.field(name).load(U64)

    def __setitem__(self, name: str, value: ValueLike) -> None:
        code = self.address.code
        word = value if isinstance(value, Value) else code.constant(U64, value)
        self.field(name).store(word if word.type is POINTER else word.to(U64))

    def pointer(self, name: str) -> Value:
        return self.field(name).load(POINTER)

    def item(self, name: str, index: Value) -> Cell:
        """One word of an array."""
        return Cell(self.field(name).offset(index * 8), U64)

    def neighbour(self, index: Value) -> Self:
        """The struct `index` places further on in the same array."""
        return type(self)(self.layout, self.address.offset(index * ctypes.sizeof(self.layout)))
