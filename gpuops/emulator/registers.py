"""A thread's registers, and which of them are live where."""

from collections import defaultdict
from collections.abc import Hashable

from gpuops.emulator.ir import Block, Builder, Cell, Value, integer


class Registers:
    """Each register is a cell of raw bits. Sets of registers are bit masks."""

    def __init__(self, code: Builder) -> None:
        self._code = code
        self._numbers: dict[Hashable, int] = {}
        self._cells: list[Cell] = []
        self._read_first: dict[Block, int] = defaultdict(int)
        self._written: dict[Block, int] = defaultdict(int)

    def _number(self, key: Hashable, bits: int) -> int:
        if key not in self._numbers:
            self._numbers[key] = len(self._cells)
            self._cells.append(self._code.cell(integer(bits)))
        return self._numbers[key]

    def read(self, key: Hashable, bits: int) -> Value:
        number, block = self._number(key, bits), self._code.block
        self._read_first[block] |= 1 << number & ~self._written[block]
        return self._cells[number].get()

    def write(self, key: Hashable, value: Value) -> None:
        number = self._number(key, value.type.bits)
        self._written[self._code.block] |= 1 << number
        self._cells[number].set(value)

    def live_at(self, blocks: list[Block]) -> list[list[Cell]]:
        """For each block, the registers that may be read from there on before they are written."""
        live: dict[Block, int] = defaultdict(int)
        changed = True
        while changed:
            changed = False
            for block in reversed(self._code.blocks):
                later = 0
                for successor in block.successors:
                    later |= live[successor]
                needed = self._read_first[block] | later & ~self._written[block]
                changed |= needed != live[block]
                live[block] = needed
        return [
            [cell for number, cell in enumerate(self._cells) if live[block] >> number & 1]
            for block in blocks
        ]
