"""A thread's registers, and which of them are live where."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator

from gpuops.emulator.native.ir import Block, Builder, Type, Value, integer

_CACHE_LINE_BYTES = 64


class Registers:
    """A register is kept in memory only if its value crosses a join in the control flow.

    Most do not, and leaving out their loads and stores halves the text that LLVM must read.
    For the same reason a float stays one until something asks for its bits.
    One that is live across a wait has a place in the thread's register file, so a wait saves and
    restores nothing. The others share the native stack. Sets of registers are bit masks.
    """

    def __init__(self, code: Builder, file: Value) -> None:
        self._code, self._file = code, file
        self._numbers: dict[Hashable, int] = {}
        self._widths: dict[int, int] = {}  # of those that are kept in memory
        self._offsets: dict[int, int] = {}  # of those in the file
        self._file_bytes = 0
        self._loads: list[tuple[int, Callable[[Value, int], None]]] = []
        self._known: dict[Block, dict[int, Value]] = {}
        self._read_first: dict[Block, int] = defaultdict(int)
        self._written: dict[Block, dict[int, Value]] = defaultdict(dict)
        self._changed_outside: dict[Block, int] = {}

    @property
    def file_bytes(self) -> int:
        """An odd number of cache lines, or the same register of each lane would share one set."""
        lines = -(-self._file_bytes // _CACHE_LINE_BYTES)
        return (lines and lines | 1) * _CACHE_LINE_BYTES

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
            self._widths[number] = type.bits
            self._read_first[self._code.block] |= 1 << number
            value, load_from = self._code.load_later(type)
            self._loads.append((number, load_from))
            known[number] = value
        elif value.type is not type:
            value = known[number] = value.view(type)
        return value

    def write(self, key: Hashable, value: Value) -> None:
        number = self._numbers.setdefault(key, len(self._numbers))
        self._written[self._code.block][number] = self._values()[number] = value

    def reserve(self, size: int) -> int:
        """The offset of some bytes in the file."""
        offset = self._file_bytes + -self._file_bytes % min(size, 8)
        self._file_bytes = offset + size
        return offset

    def place(self, key: Hashable, bits: int) -> int:
        """The register's offset in the file, for native code that runs during a wait."""
        number = self._numbers.setdefault(key, len(self._numbers))
        self._widths[number] = bits
        return self._offset(number)

    def use_outside(
        self, block: Block, read: Iterable[Hashable], written: Iterable[Hashable]
    ) -> None:
        """Lets an empty block stand for such code."""
        self._read_first[block] = sum(1 << self._numbers[key] for key in read)
        self._changed_outside[block] = sum(1 << self._numbers[key] for key in written)

    def _offset(self, number: int) -> int:
        if number not in self._offsets:
            self._offsets[number] = self.reserve(-(-self._widths[number] // 8))
        return self._offsets[number]

    def finish(self, start: Block, resumes: list[Block]) -> None:
        """Emits the loads, and the stores that those need. The current block leads to `start`."""
        code, (live, later), waiting = self._code, self._liveness(), 0
        for block in resumes:
            waiting |= live[block]
        homes = {
            number: (self._file, self._offset(number))
            if waiting >> number & 1 or number in self._offsets
            else (code.cell(integer(bits)).address, 0)
            for number, bits in self._widths.items()
        }

        def store(number: int, value: Value) -> None:
            pointer, offset = homes[number]
            (pointer.offset(offset) if offset else pointer).store(value)

        for number, load_from in self._loads:
            load_from(*homes[number])
        for number in _members(live[start]):  # LLVM may do anything with an undefined value
            store(number, code.constant(integer(self._widths[number]), 0))
        for block, values in self._written.items():
            with code.inside(block):
                for number, value in values.items():
                    if later[block] >> number & 1:
                        store(number, value)

    def _liveness(self) -> tuple[dict[Block, int], dict[Block, int]]:
        """Those that may be loaded before they are stored: from each block on, and after it."""
        live: dict[Block, int] = defaultdict(int)
        later: dict[Block, int] = defaultdict(int)
        kept = {
            block: ~sum(1 << number for number in values) for block, values in self._written.items()
        }
        kept |= {block: ~changed for block, changed in self._changed_outside.items()}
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


def _members(mask: int) -> Iterator[int]:
    while mask:
        yield (number := mask.bit_length() - 1)
        mask ^= 1 << number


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
