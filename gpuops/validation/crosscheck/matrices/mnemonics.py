"""The matrix instructions that are probed: every shape of every type, and each option once."""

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
