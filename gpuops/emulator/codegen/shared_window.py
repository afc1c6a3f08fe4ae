"""Where a variable sits in its slot.

A wgmma descriptor keeps only the low 18 bits of an address. So in those bits shared variables
follow one another as on a GPU, with dynamic shared memory last.
"""

from collections.abc import Iterable

from gpuops.emulator.native.abi import VARIABLE_SHIFT, slot_address
from gpuops.emulator.ptx.syntax import Variable

_RESERVED_BYTES = 1024  # so that a null descriptor means no variable
_ROW_OF_BANKS, _LEAST_SWIZZLE, _LONGEST_SWIZZLE = 128, 256, 1024


def variable_address(by_slot: Iterable[Variable], variable: Variable, slot: int) -> int:
    """That of a static variable depends on none in a later slot."""
    if variable.space != "shared":
        return slot_address(slot, VARIABLE_SHIFT)
    offset = _RESERVED_BYTES
    for earlier in by_slot:
        if earlier.space == "shared" and earlier.size:
            if earlier == variable:
                break
            offset = _aligned(offset, earlier) + earlier.size
    return slot_address(slot, VARIABLE_SHIFT) + _aligned(offset, variable)


def _aligned(offset: int, variable: Variable) -> int:
    is_small = 0 < variable.size < _LEAST_SWIZZLE
    return offset + -offset % max(
        variable.alignment, _ROW_OF_BANKS if is_small else _LONGEST_SWIZZLE
    )
