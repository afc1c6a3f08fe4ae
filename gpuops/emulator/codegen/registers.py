"""A thread's registers, and which of them are live where."""

from collections import defaultdict
from collections.abc import Hashable

from gpuops.emulator.native.ir import Block, Builder, Cell, Type, Value, integer


class Registers:
    """A register is a cell of raw bits only if its value crosses a join in the control flow.

    Most do not, and leaving out their loads and stores halves the text that LLVM must read.
    For the same reason a float stays one until something asks for its bits.
    Sets of registers are bit masks.
    """

    def __init__(self, code: Builder) -> None:
        self._code = code
        self._numbers: dict[Hashable, int] = {}
        self._cells: dict[int, Cell] = {}
        self._known: dict[Block, dict[int, Value]] = {}
        self._read_first: dict[Block, int] = defaultdict(int)
        self._written: dict[Block, dict[int, Value]] = defaultdict(dict)

    def _values(self) -> dict[int, Value]:
        """What registers hold here. A block takes over from the only one that leads to it."""
        block: Block | None = self._code.block
        if block in self._known:
            return self._known[block]
        while block is not None and block not in self._known:
            block = block.continues
        known = self._known[self._code.block] = {} if block is None else self._known[block]
        return known

    def read(self, key: Hashable, type: Type) -> Value:
        """`type` is an unsigned integer or a float, of the register's width."""
        number, known = self._numbers.setdefault(key, len(self._numbers)), self._values()
        value = known.get(number)
        if value is None:
            if number not in self._cells:
                self._cells[number] = self._code.cell(integer(type.bits))
            self._read_first[self._code.block] |= 1 << number
            value = known[number] = self._cells[number].address.load(type)
        elif value.type is not type:
            value = known[number] = value.view(type)
        return value

    def write(self, key: Hashable, value: Value) -> None:
        number = self._numbers.setdefault(key, len(self._numbers))
        self._written[self._code.block][number] = self._values()[number] = value

    def finish(self, blocks: list[Block]) -> list[list[Cell]]:
        """Stores what later blocks load. Returns the cells that are live at each of `blocks`."""
        live, later = self._liveness()
        for block, values in self._written.items():
            with self._code.inside(block):
                for number, value in values.items():
                    if later[block] >> number & 1:
                        self._cells[number].set(value)
        return [
            [cell for number, cell in self._cells.items() if live[block] >> number & 1]
            for block in blocks
        ]

    def _liveness(self) -> tuple[dict[Block, int], dict[Block, int]]:
        """The cells that may be loaded before they are stored: from each block on, and after it."""
        live: dict[Block, int] = defaultdict(int)
        later: dict[Block, int] = defaultdict(int)
        kept = {
            block: ~sum(1 << number for number in values) for block, values in self._written.items()
        }
        changed, order = True, _post_order(self._code.blocks)
        while changed:
            changed = False
            for block in order:
                for successor in block.successors:
                    later[block] |= live[successor]
                needed = self._read_first[block] | later[block] & kept.get(block, -1)
                changed |= needed != live[block]
                live[block] = needed
        return live, later


def _post_order(blocks: list[Block]) -> list[Block]:
    """Successors first, so that liveness takes a pass per level of loops, and not one per call."""
    order, seen = [], set()
    stack = [(block, False) for block in reversed(blocks)]
    while stack:
        block, is_finished = stack.pop()
        if is_finished:
            order.append(block)
        elif block not in seen:
            seen.add(block)
            stack += [(block, True), *((successor, False) for successor in block.successors)]
    return order
