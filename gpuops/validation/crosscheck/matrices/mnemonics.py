"""The matrix instructions that are probed: every shape of every type, and each option once.

wgmma has too many widths for that. Each type has a few, and each layout in shared memory is there.
"""

from typing import NamedTuple

from gpuops.validation.crosscheck.matrices.shared_layouts import SharedLayout


class Arrangement(NamedTuple):
    """What a wgmma's operands say, and its mnemonic does not."""

    a: SharedLayout | None  # or else in registers
    b: SharedLayout
    scales: tuple[int, int] = (1, 1)
    accumulates: bool = True


_MMA = {
    ("f16.f16", "f32 f16"): "m8n8k4 m16n8k8 m16n8k16",
    ("bf16.bf16", "f32"): "m16n8k8 m16n8k16",
    ("tf32.tf32", "f32"): "m16n8k4 m16n8k8",
    ("e4m3.e4m3 e5m2.e5m2", "f32 f16"): "m16n8k16 m16n8k32",
    ("f64.f64", "f64"): "m8n8k4 m16n8k4 m16n8k8 m16n8k16",
    ("s8.s8", "s32"): "m8n8k16 m16n8k16 m16n8k32",
    ("s4.s4", "s32"): "m8n8k32 m16n8k32 m16n8k64",
    ("b1.b1", "s32"): "m8n8k128 m16n8k128 m16n8k256",
}
_OTHER_MMA = """
    m8n8k4.col.row.f32.f16.f16.f32 m8n8k4.row.row.f32.f16.f16.f16
    m16n8k32.row.col.f32.e4m3.e5m2.f32
    m8n8k4.row.col.rz.f64.f64.f64.f64 m8n8k4.row.col.rm.f64.f64.f64.f64
    m8n8k4.row.col.rp.f64.f64.f64.f64
    m16n8k32.row.col.s32.u8.s8.s32 m16n8k32.row.col.satfinite.s32.s8.u8.s32
    m16n8k64.row.col.s32.u4.s4.s32 m16n8k64.row.col.satfinite.s32.s4.u4.s32
    m16n8k256.row.col.s32.b1.b1.s32.xor.popc
"""
_WMMA = """
    row.col.m16n16k16.f32.f32 col.row.m16n16k16.f16.f16 row.row.m16n16k16.f16.f32
    col.col.m16n16k16.f32.f16 row.col.m8n32k16.f32.f32 col.row.m8n32k16.f16.f16
    col.row.m32n8k16.f32.f32 row.col.m32n8k16.f16.f16
    row.col.m16n16k16.f32.bf16.bf16.f32 col.row.m8n32k16.f32.bf16.bf16.f32
    row.row.m32n8k16.f32.bf16.bf16.f32
    row.col.m16n16k8.f32.tf32.tf32.f32 col.row.m16n16k8.f32.tf32.tf32.f32
    row.col.m8n8k4.f64.f64.f64.f64 col.row.m8n8k4.rz.f64.f64.f64.f64
    row.col.m16n16k16.s32.s8.s8.s32 col.row.m8n32k16.s32.u8.u8.s32
    row.row.m32n8k16.s32.s8.s8.s32.satfinite row.col.m8n8k32.s32.s4.s4.s32
"""
_K16, _K32, _K64, _K128 = (SharedLayout(swizzle) for swizzle in (16, 32, 64, 128))
_MN16, _MN32, _MN64, _MN128 = (SharedLayout(swizzle, True) for swizzle in (16, 32, 64, 128))
_WGMMA = {
    "m64n8k16.f32.f16.f16": Arrangement(_K16, _K128),
    "m64n24k16.f32.f16.f16": Arrangement(_MN16, _MN32, scales=(-1, 1)),
    "m64n40k16.f32.f16.f16": Arrangement(_K128._replace(base_offset=3), _K64, accumulates=False),
    "m64n136k16.f32.f16.f16": Arrangement(_MN64, _MN128),
    "m64n16k16.f16.f16.f16": Arrangement(None, _MN16, scales=(1, -1)),
    "m64n64k16.f32.bf16.bf16": Arrangement(_MN128, _MN64, scales=(-1, -1)),
    "m64n16k8.f32.tf32.tf32": Arrangement(None, _K32),
    "m64n32k8.f32.tf32.tf32": Arrangement(_K64, _K16, scales=(-1, 1)),
    "m64n32k32.f32.e4m3.e4m3": Arrangement(_K128, _K128),
    "m64n8k32.f32.e5m2.e5m2": Arrangement(None, _K64),
    "m64n8k32.f32.e4m3.e5m2": Arrangement(_K32, _K32, scales=(1, -1)),
    "m64n24k32.f16.e4m3.e4m3": Arrangement(_K16, _K16),
    "m64n8k32.f16.e5m2.e4m3": Arrangement(None, _K128),
    "m64n256k32.s32.s8.s8": Arrangement(_K32, _K32),
    "m64n24k32.s32.u8.s8.satfinite": Arrangement(None, _K16),
    "m64n48k256.s32.b1.b1.and.popc": Arrangement(_K64, _K128),
    "m64n8k256.s32.b1.b1.and.popc": Arrangement(None, _K16),
}
ARRANGEMENTS = {f"wgmma.mma_async.sync.aligned.{rest}": how for rest, how in _WGMMA.items()}

PRODUCTS = [
    *(
        f"mma.sync.aligned.{shape}.row.col.{sums}.{types}.{sums}" + ".and.popc" * ("b1" in types)
        for (inputs, accumulators), shapes in _MMA.items()
        for types in inputs.split()
        for sums in accumulators.split()
        for shape in shapes.split()
    ),
    *(f"mma.sync.aligned.{rest}" for rest in _OTHER_MMA.split()),
    *(f"wmma.mma.sync.aligned.{rest}" for rest in _WMMA.split()),
    "wmma.mma.and.popc.sync.aligned.row.col.m8n8k128.s32.b1.b1.s32",
    *ARRANGEMENTS,
]
MOVEMENTS = [
    *(
        f"{opcode}.sync.aligned.m8n8.x{count}{transposed}.shared.b16"
        for opcode in ("ldmatrix", "stmatrix")
        for count in (1, 2, 4)
        for transposed in ("", ".trans")
    ),
    "movmatrix.sync.aligned.m8n8.trans.b16",
]
