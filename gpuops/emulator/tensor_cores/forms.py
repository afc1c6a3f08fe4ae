"""What a matrix instruction's mnemonic asks for. Forms that the PTX ISA lacks are refused."""

import re
from functools import cache
from typing import NamedTuple

from gpuops.emulator.ptx.syntax import UnsupportedPtx
from gpuops.emulator.tensor_cores import fragments
from gpuops.emulator.tensor_cores.fragments import Fragment

MATRIX_OPCODES = ("mma", "wmma", "ldmatrix", "stmatrix", "movmatrix")
_WIDEST_PIECE, _WMMA_ALIGNMENT, _WMMA_HALF_REGISTERS = 16, 32, 8
_WMMA_SHAPES = "m16n16k16 m8n32k16 m32n8k16"
_WGMMA_DEPTH_BITS, _WGMMA_MOST_COLUMNS = 256, 256
_SPACES = ("shared", "shared::cta", "global")


class _Family(NamedTuple):
    bits: int
    accumulators: str
    mma_shapes: str
    wmma_shapes: str


_FAMILIES = {
    ("f16",): _Family(16, "f32 f16", "m8n8k4 m16n8k8 m16n8k16", _WMMA_SHAPES),
    ("bf16",): _Family(16, "f32", "m16n8k8 m16n8k16", _WMMA_SHAPES),
    ("tf32",): _Family(32, "f32", "m16n8k4 m16n8k8", "m16n16k8"),
    ("e4m3", "e5m2"): _Family(8, "f32 f16", "m16n8k16 m16n8k32", ""),
    ("f64",): _Family(64, "f64", "m8n8k4 m16n8k4 m16n8k8 m16n8k16", "m8n8k4"),
    ("s8", "u8"): _Family(8, "s32", "m8n8k16 m16n8k16 m16n8k32", _WMMA_SHAPES),
    ("s4", "u4"): _Family(4, "s32", "m8n8k32 m16n8k32 m16n8k64", "m8n8k32"),
    ("b1",): _Family(1, "s32", "m8n8k128 m16n8k128 m16n8k256", "m8n8k128"),
}
_FAMILY_OF = {name: family for names, family in _FAMILIES.items() for name in names}
_ACCUMULATOR_BITS = {"f16": 16, "f32": 32, "s32": 32, "f64": 64}


class MatrixProduct(NamedTuple):
    """D = A B + C."""

    a: Fragment
    b: Fragment
    c: Fragment
    d: Fragment
    is_wmma: bool
    option: str  # satfinite, a rounding, or the operation on single bits

    @property
    def is_by_quads(self) -> bool:
        return self.a.type == "f16" and self.a.columns == 4


class WarpgroupProduct(NamedTuple):
    """wgmma. Each of its four warps has 16 rows of A and of D, laid out as for `mma`."""

    a_type: str
    b_type: str
    d_type: str
    n: int
    option: str

    @property
    def can_transpose(self) -> bool:
        return _FAMILY_OF[self.a_type].bits == 16

    def of_warp(self, columns: int | None = None) -> MatrixProduct:
        """A warp's share, or some of its columns."""
        n, k = columns or self.n, _WGMMA_DEPTH_BITS // _FAMILY_OF[self.a_type].bits
        a, b = _operand(self.a_type, 16, k, False, False), _operand(self.b_type, n, k, True, False)
        d = _accumulator(self.d_type, 16, n)
        return MatrixProduct(a, b, d, d, is_wmma=False, option=self.option)


class MatrixTransfer(NamedTuple):
    """A fragment from or to memory, which is read in pieces of its lines. Each lane takes one."""

    fragment: Fragment
    writes: bool
    space: str
    is_wmma: bool = False  # all lanes give one address and a stride, and not a line's address each
    by_columns: bool = False

    @property
    def lines(self) -> int:
        return self.fragment.columns if self.by_columns else self.fragment.rows

    @property
    def line_length(self) -> int:
        return self.fragment.rows if self.by_columns else self.fragment.columns

    @property
    def line_bytes(self) -> int:
        return self.line_length * self.fragment.bits // 8

    @property
    def piece_bytes(self) -> int:
        return min(self.line_bytes, _WIDEST_PIECE)

    @property
    def pieces(self) -> int:
        return self.lines * self.line_bytes // self.piece_bytes

    @property
    def alignment(self) -> int:
        """CUDA asks for 32 bytes, which neighbouring tiles with shorter lines cannot all have."""
        return min(self.line_bytes, _WMMA_ALIGNMENT)


class MatrixTranspose(NamedTuple):
    source: Fragment
    result: Fragment


MatrixForm = MatrixProduct | MatrixTransfer | MatrixTranspose


class _Modifiers:
    def __init__(self, words: list[str]) -> None:
        self.left = words

    def all(self, *choices: str) -> list[str]:
        found = [word for word in self.left if word in choices]
        self.left = [word for word in self.left if word not in choices]
        return found

    def one(self, *choices: str, optional: bool = False) -> str:
        found = self.all(*choices)
        if len(found) > 1 or not (found or optional):
            raise UnsupportedPtx(f"it takes one of .{', .'.join(choices)}")
        return "".join(found)


@cache
def matrix_form(mnemonic: str) -> MatrixForm:
    opcode, *words = mnemonic.split(".")
    modifiers = _Modifiers(words)
    modifiers.one("sync")
    modifiers.one("aligned")
    form: MatrixForm
    if opcode not in ("mma", "wmma"):
        form = _tile_movement(opcode, modifiers)
    elif opcode == "mma" or (step := modifiers.one("mma", "load", "store")) == "mma":
        form = _product(modifiers, is_wmma=opcode == "wmma")
    else:
        form = _wmma_transfer(modifiers, writes=step == "store")
    if modifiers.left:
        raise UnsupportedPtx(f"the modifier .{modifiers.left[0]} is not supported")
    return form


def _shape(modifiers: _Modifiers, shapes: str) -> list[int]:
    return [int(extent) for extent in re.findall(r"\d+", modifiers.one(*shapes.split()))]


def _operand(type: str, rows: int, k: int, is_b: bool, is_wmma: bool) -> Fragment:
    bits = _FAMILY_OF[type].bits
    fragment = Fragment(type, bits, rows, k, fragments.tiles(rows, k, max(32 // bits, 1), is_b))
    is_padded = is_wmma and type == "f16"
    return fragment._replace(copies=_WMMA_HALF_REGISTERS // fragment.registers if is_padded else 1)


def _accumulator(type: str, m: int, n: int) -> Fragment:
    return Fragment(type, _ACCUMULATOR_BITS[type], m, n, fragments.tiles(m, n, run=2))


def _product(modifiers: _Modifiers, is_wmma: bool) -> MatrixProduct:
    types, majors = modifiers.all(*_FAMILY_OF, *_ACCUMULATOR_BITS), modifiers.all("row", "col")
    if is_wmma and len(types) == 2:
        types[1:1] = "f16", "f16"
    family = _FAMILY_OF.get(types[1]) if len(types) == 4 else None
    if not (family and family is _FAMILY_OF.get(types[2]) and len(majors) == 2):
        raise UnsupportedPtx("it takes two layouts, and the types of D, A, B and C")
    d, a, b, c = types
    m, n, k = _shape(modifiers, family.wmma_shapes if is_wmma else family.mma_shapes)
    is_by_quads = a == "f16" and k == 4
    may_differ = is_wmma or (is_by_quads and c == "f16")
    if not {c, d} <= set(family.accumulators.split()) or (c != d and not may_differ):
        raise UnsupportedPtx(f"it does not add {a} products to {c} to give {d}")
    if is_by_quads:
        layouts = {True: fragments.quad_rows, False: fragments.quad_columns}
        sums = {"f16": fragments.quad_rows, "f32": fragments.quad_float32}
        return MatrixProduct(
            Fragment(a, 16, 4 * m, k, layouts[majors[0] == "row"]),
            Fragment(b, 16, 4 * n, k, layouts[majors[1] == "col"]),
            Fragment(c, _ACCUMULATOR_BITS[c], 4 * m, n, sums[c]),
            Fragment(d, _ACCUMULATOR_BITS[d], 4 * m, n, sums[d]),
            is_wmma=False,
            option="",
        )
    if majors != ["row", "col"] and not (is_wmma and family.bits >= 8):
        raise UnsupportedPtx("it takes only .row.col")
    operands = _operand(a, m, k, False, is_wmma), _operand(b, n, k, True, is_wmma)
    accumulators = _accumulator(c, m, n), _accumulator(d, m, n)
    return MatrixProduct(*operands, *accumulators, is_wmma, _option(modifiers, a, d))


@cache
def warpgroup_product(mnemonic: str) -> WarpgroupProduct:
    modifiers = _Modifiers(mnemonic.split(".")[1:])
    for word in ("mma_async", "sync", "aligned"):
        modifiers.one(word)
    types = modifiers.all(*_FAMILY_OF, *_ACCUMULATOR_BITS)
    family = _FAMILY_OF.get(types[1]) if len(types) == 3 else None
    if not (family and family is _FAMILY_OF.get(types[2])):
        raise UnsupportedPtx("it takes the types of D, A and B")
    d, a, b = types
    if d not in family.accumulators.split() or family.bits in (4, 64):
        raise UnsupportedPtx(f"it does not add {a} products to {d}")
    k, is_integer = _WGMMA_DEPTH_BITS // family.bits, d == "s32"
    widths = [*range(8, 32, 8), *range(32, _WGMMA_MOST_COLUMNS + 1, 16 if is_integer else 8)]
    shapes = {f"m64n{n}k{k}": n for n in widths}
    if len(shape := modifiers.all(*shapes)) != 1:
        steps = "8, or past 32 of 16," if is_integer else "8"
        raise UnsupportedPtx(f"its shape is m64nNk{k}, with N a multiple of {steps} up to 256")
    form = WarpgroupProduct(a, b, d, shapes[shape[0]], _option(modifiers, a, d))
    if form.option == "xor" or modifiers.left:
        raise UnsupportedPtx(f"the modifier .{[*modifiers.left, 'xor'][0]} is not supported")
    return form


def _option(modifiers: _Modifiers, inputs: str, result: str) -> str:
    if inputs == "b1":
        modifiers.one("popc")
        return modifiers.one("and", "xor")
    choices = {"s32": ["satfinite"], "f64": ["rn", "rz", "rm", "rp"]}
    return modifiers.one(*choices.get(result, ()), optional=True)


def _wmma_transfer(modifiers: _Modifiers, writes: bool) -> MatrixTransfer:
    role = modifiers.one(*("d" if writes else "abc"))
    by_columns = modifiers.one("row", "col") == "col"
    if role in "ab":
        type = modifiers.one(*(name for name, family in _FAMILY_OF.items() if family.wmma_shapes))
        m, n, k = _shape(modifiers, _FAMILY_OF[type].wmma_shapes)
        fragment = _operand(type, n if role == "b" else m, k, role == "b", is_wmma=True)
        by_columns ^= role == "b"
        if by_columns and fragment.bits < 8:
            raise UnsupportedPtx("elements of less than a byte must lie along k")
    else:
        type = modifiers.one(*_ACCUMULATOR_BITS)
        families = (family for family in _FAMILIES.values() if type in family.accumulators.split())
        m, n, _ = _shape(modifiers, " ".join(family.wmma_shapes for family in families))
        fragment = _accumulator(type, m, n)
    return MatrixTransfer(
        fragment, writes, modifiers.one(*_SPACES, optional=True), True, by_columns
    )


def _tile_movement(opcode: str, modifiers: _Modifiers) -> MatrixTransfer | MatrixTranspose:
    modifiers.one("m8n8")
    type = modifiers.one("b16")
    rows = 8 if opcode == "movmatrix" else 8 * int(modifiers.one("x1", "x2", "x4")[1:])
    plain = Fragment(type, 16, rows, 8, fragments.tiles(rows, 8, run=2))
    transposed = plain._replace(layout=fragments.transposed_tiles)
    is_transposed = modifiers.one("trans", optional=opcode != "movmatrix")
    if opcode == "movmatrix":
        return MatrixTranspose(plain, transposed)
    modifiers.one("shared", "shared::cta", optional=True)
    return MatrixTransfer(transposed if is_transposed else plain, opcode == "stmatrix", "shared")
