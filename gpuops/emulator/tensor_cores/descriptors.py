"""wgmma's matrix descriptors: the canonical layouts of the PTX ISA, as addresses.

An operand is made of core matrices of 8 pieces of 16 bytes, two along k for each 8 rows. A piece
runs along k in a K-major operand, and down the 8 rows in a transposed one.
"""

from gpuops.emulator.native.abi import SHARED_WINDOW, Region, Rights, Struct
from gpuops.emulator.native.ir import U16, U32, U64, Value

PIECE_BYTES, PIECES_PER_ROW = 16, 2
_CORE_ROWS = 8
_START, _LEADING, _STRIDE, _BASE_OFFSET, _MODE = 0, 16, 32, 49, 62  # the fields' first bits
_SWIZZLE_ROW_SHIFT = 7


class MatrixDescriptor:
    def __init__(self, launch: Struct, bits: Value, is_transposed: Value) -> None:
        self._is_transposed = is_transposed
        self._start, leading, stride = (
            (bits >> field) * PIECE_BYTES % SHARED_WINDOW for field in (_START, _LEADING, _STRIDE)
        )
        self._window = _variable_before(launch, self._start) & -SHARED_WINDOW
        self._base_offset, mode = bits >> _BASE_OFFSET, bits >> _MODE
        is_swizzled = mode.differs(0)
        self._width = is_swizzled.select(bits.like(16) >> mode, 1)  # in pieces: 8, 4, 2 or 1
        # From one swizzle atom to the next down the rows, and one core matrix to the next along k.
        swaps = is_transposed & is_swizzled
        self._atom_step = swaps.select(leading, stride)
        self._k_step = is_swizzled.select(is_transposed.select(stride, PIECE_BYTES), leading)
        self._cores_per_atom = is_transposed.select(self._width, 1)

    def address(self, piece: Value) -> Value:
        down, along_k, line = _position(piece)
        atom = down >> self._cores_per_atom.trailing_zeros()
        within = (down & (self._cores_per_atom - 1)) + line * self._width
        plain = self._start + atom * self._atom_step + along_k * self._k_step + within * PIECE_BYTES
        phase = ((plain >> _SWIZZLE_ROW_SHIFT) - self._base_offset) & (self._width - 1)
        return self._window + (plain ^ phase * PIECE_BYTES) % SHARED_WINDOW

    def put(self, source: Value, piece: Value, tile: Value, rows: Value) -> None:
        """Into a tile for `unpack`, whose first piece is number 0."""
        code, (down, along_k, line) = piece.code, _position(piece)
        core = tile.offset((along_k * 4 * rows + down * _CORE_ROWS) * 4)
        with code.when(~self._is_transposed):
            for word in range(PIECE_BYTES // 4):
                core.offset((rows * word + line) * 4).store(source.offset(4 * word).load(U32))
        with code.when(self._is_transposed):
            first = core.offset(line / 2 * rows * 4 + line % 2 * 2)
            for row in range(_CORE_ROWS):
                first.offset(4 * row).store(source.offset(2 * row).load(U16))


def _position(piece: Value) -> tuple[Value, Value, Value]:
    core = piece / _CORE_ROWS
    return core / PIECES_PER_ROW, core % PIECES_PER_ROW, piece % _CORE_ROWS


def _variable_before(launch: Struct, start: Value) -> Value:
    """The address of the shared variable that `start` lies in, or else has strayed from."""
    code = start.code
    found, least = code.cell(U64, 0), code.cell(U64, SHARED_WINDOW)
    with code.count(1, launch["variable_count"]) as slot:
        region = Struct(Region, launch.pointer("variables")).neighbour(slot)
        distance = (start - region["address"]) % SHARED_WINDOW
        with code.when((region["rights"] & Rights.SHARED).differs(0) & (distance < least.get())):
            found.set(region["address"])
            least.set(distance)
    return found.get()
