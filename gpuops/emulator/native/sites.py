"""The instructions where a thread can stop. Generated code knows them only by number."""

from enum import IntEnum, IntFlag
from typing import NamedTuple

from gpuops.emulator.native.abi import Rights
from gpuops.emulator.native.ir import Value
from gpuops.emulator.ptx.syntax import Location

# A stamp is an access in one word: its epoch (time and thread), site, direction and strength.
TIME_SHIFT, THREAD_SHIFT, SITE_SHIFT, WRITES, STRENGTH = 31, 21, 4, 8, 7
THREAD_MASK, SITE_MASK = (1 << TIME_SHIFT - THREAD_SHIFT) - 1, (1 << THREAD_SHIFT - SITE_SHIFT) - 1
# A descriptor is a site in one word, for the access check. Its low bits are those of a stamp.
NEEDS_SHIFT, SIZE_SHIFT, UPDATES = 32, 48, 1 << 31
BY_WARPGROUP = 1 << 47


class MemoryScope(IntEnum):
    BLOCK = 0
    CLUSTER = 1
    DEVICE = 2


class Strength(IntEnum):
    """Which other accesses one may overlap in time without a race."""

    PLAIN = 0  # none
    REDUNDANT = 1  # with this or the next: a write of what another thread has just put there
    VOLATILE = 2  # data, unless the other access polls it
    BLOCK_ATOMIC = 4  # strong ones within that scope
    CLUSTER_ATOMIC = 5
    ATOMIC = 6
    IN_FLIGHT = 7  # the start of an asynchronous write: none, until it lands


class Semantics(IntFlag):
    """Further bits of a descriptor."""

    NONE = 0
    MAY_LOCK = 1 << 25  # a swap that does not itself acquire
    LANDS = 1 << 26  # the end of an asynchronous write, which is then a plain one
    BYPASSES_L1 = 1 << 27
    RELEASES = 1 << 28
    ACQUIRES = 1 << 29
    OBSERVES = 1 << 30  # a strong read whose value is used


class Site(NamedTuple):
    location: Location
    problem: str = ""  # unless it is a memory access; `{}` stands for the thread's fault address
    size: int = 0
    needs: Rights = Rights.GENERIC
    kind: str = "fault"  # of that problem
    strength: Strength = Strength.PLAIN
    updates: bool = False  # it reads, then writes
    hint: str = ""  # in place of that kind's
    by_warpgroup: bool = False  # an access that each of 128 threads can vouch for
    related: str = ""  # introduces another site's line; the fault address is its number
    semantics: int = Semantics.NONE

    @property
    def writes(self) -> bool:
        return bool(self.needs & Rights.WRITE)

    def descriptor(self, number: int) -> int:
        stamp = (number & SITE_MASK) << SITE_SHIFT | WRITES * self.writes | self.strength
        access = self.size << SIZE_SHIFT | int(self.needs) << NEEDS_SHIFT
        manner = UPDATES * self.updates | BY_WARPGROUP * self.by_warpgroup | int(self.semantics)
        return access | manner | stamp


def site_and_thread(stamp: int) -> tuple[int, int]:
    return stamp >> SITE_SHIFT & SITE_MASK, stamp >> THREAD_SHIFT & THREAD_MASK


def thread_of(stamp: Value) -> Value:
    return (stamp >> THREAD_SHIFT) & THREAD_MASK


def is_write(stamp: Value) -> Value:
    return (stamp & WRITES).differs(0)


def site_of(stamp: Value) -> Value:
    return (stamp >> SITE_SHIFT) & SITE_MASK


def has(word: Value, bits: int) -> Value:
    return (word & bits).differs(0)


def is_plain(stamp: Value) -> Value:
    return (stamp & STRENGTH) < Strength.VOLATILE


def is_volatile(stamp: Value) -> Value:
    return (stamp & (STRENGTH ^ Strength.REDUNDANT)).equals(Strength.VOLATILE)


def is_data(stamp: Value) -> Value:
    """Plain or volatile."""
    return (stamp & STRENGTH) < Strength.BLOCK_ATOMIC


def is_in_flight(stamp: Value) -> Value:
    return (stamp & STRENGTH).equals(Strength.IN_FLIGHT)


def scope_of(stamp: Value) -> Value:
    """Of a strong access."""
    return is_data(stamp).select(MemoryScope.DEVICE, (stamp & STRENGTH) - Strength.BLOCK_ATOMIC)
