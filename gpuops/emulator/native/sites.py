"""The instructions where a thread can stop. Generated code knows them only by number."""

from enum import IntEnum
from typing import NamedTuple

from gpuops.emulator.native.abi import Rights
from gpuops.emulator.native.ir import Value
from gpuops.emulator.ptx.syntax import Location

# A stamp is an access in one word: its epoch (time and thread), site, direction and strength.
TIME_SHIFT, THREAD_SHIFT, SITE_SHIFT, WRITES, STRENGTH = 30, 20, 3, 4, 3
THREAD_MASK, SITE_MASK = (1 << TIME_SHIFT - THREAD_SHIFT) - 1, (1 << THREAD_SHIFT - SITE_SHIFT) - 1
# A descriptor is a site in one word, for the access check. Its low bits are those of a stamp.
NEEDS_SHIFT, SIZE_SHIFT, UPDATES = 32, 48, 1 << 31
BY_WARPGROUP = 1 << 47


class Strength(IntEnum):
    """Which other accesses one may overlap in time without a race."""

    PLAIN = 0  # none
    VOLATILE = 1  # data and not a flag: as ATOMIC, but such a read races with such a write
    ATOMIC = 2  # all but plain ones
    REDUNDANT = 3  # a plain write of the value that another thread has just put there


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

    @property
    def writes(self) -> bool:
        return bool(self.needs & Rights.WRITE)

    def descriptor(self, number: int) -> int:
        stamp = (number & SITE_MASK) << SITE_SHIFT | WRITES * self.writes | self.strength
        access = self.size << SIZE_SHIFT | int(self.needs) << NEEDS_SHIFT
        return access | UPDATES * self.updates | BY_WARPGROUP * self.by_warpgroup | stamp


def site_and_thread(stamp: int) -> tuple[int, int]:
    return stamp >> SITE_SHIFT & SITE_MASK, stamp >> THREAD_SHIFT & THREAD_MASK


def thread_of(stamp: Value) -> Value:
    return (stamp >> THREAD_SHIFT) & THREAD_MASK


def is_write(stamp: Value) -> Value:
    return (stamp & WRITES).differs(0)


def has_strength(stamp: Value, strength: Strength) -> Value:
    return (stamp & STRENGTH).equals(strength)


def is_plain(stamp: Value) -> Value:
    return has_strength(stamp, Strength.PLAIN) | has_strength(stamp, Strength.REDUNDANT)


def relax_earlier_loads(sites: list[Site]) -> None:
    """The last site is an atomic that compares, so loads since the last barrier may be stale.

    That is how every `atomicCAS` loop starts, and how `if (v > *top) atomicMax(top, v)` works.
    """
    atomic = sites[-1]
    for number in reversed(range(len(sites) - 1)):
        site = sites[number]
        if site.kind == "barrier":
            break
        is_same_space = site.needs in (Rights.GENERIC, atomic.needs & ~Rights.WRITE)
        if 0 < site.size <= atomic.size and is_same_space:
            sites[number] = site._replace(strength=Strength.ATOMIC)


def treat_volatile_as_flags(sites: list[Site]) -> None:
    for number, site in enumerate(sites):
        if site.strength == Strength.VOLATILE:
            sites[number] = site._replace(strength=Strength.ATOMIC)
