"""Lets a race between two given lines pass, or an uninitialised read on one, and nothing else.

Each site has a word. The i-th race sets bit i at the sites of its first line, and bit 32 + i at
those of its second.
"""

import ctypes
from collections import Counter
from collections.abc import Hashable, Sequence

from gpuops.emulator.native.abi import Struct
from gpuops.emulator.native.ir import BOOL, U64, Value
from gpuops.emulator.native.sites import Site, site_of
from gpuops.emulator.sanitizer.state import SanitizerState

_SECOND_SIDE = 32
_MAY_READ_UNWRITTEN = 1 << _SECOND_SIDE - 1
_MAX_RACES = _SECOND_SIDE - 1  # any more still stop the launch


def excuse(state: SanitizerState, sites: Sequence[Site], causes: Sequence[Hashable]) -> None:
    """Takes the `cause` of each `KernelFault`."""
    words, races = Counter[Hashable](), 0
    for cause in causes:
        match cause:
            case ("race", first, second) if races < _MAX_RACES:
                words[first] |= 1 << races
                words[second] |= 1 << _SECOND_SIDE + races
                races += 1
            case ("uninitialised", location):
                words[location] |= _MAY_READ_UNWRITTEN
    table = (ctypes.c_uint64 * len(sites))(*(words[site.location] for site in sites))
    state.excuses, state.excuse_table = ctypes.addressof(table), table  # which keeps it alive


def _word(state: Struct, stamp: Value) -> Value:
    return state.pointer("excuses").offset(site_of(stamp) * 8).load(U64)


def is_excused_race(state: Struct, earlier: Value, stamp: Value) -> Value:
    answer = stamp.code.cell(BOOL, 0)
    with stamp.code.when(state["excuses"].differs(0)):
        one, other = _word(state, earlier), _word(state, stamp)
        answer.set((one & other >> _SECOND_SIDE | other & one >> _SECOND_SIDE).differs(0))
    return answer.get()


def is_initchecked(state: Struct, stamp: Value) -> Value:
    answer = stamp.code.cell(BOOL, state["initcheck"].differs(0))
    with stamp.code.when(answer.get() & state["excuses"].differs(0)):
        answer.set((_word(state, stamp) & _MAY_READ_UNWRITTEN).equals(0))
    return answer.get()
