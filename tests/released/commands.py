"""The commands that wrote the stored files, and that open them again."""

from tests.released.tables import HERE

NEGATE = [HERE / "negate.cu", "--reference", "numpy:negative", "--device", "cpu"]
BENCH = ["bench", *NEGATE, "-DT=float", "--shape", "2048"]
LOAD = ["--load", "tests.released.own_operator"]

# By file: the element type, the fault that was found, and the finding's kind.
SAVED_INPUTS = {
    "inputs-float32.npz": ("float", "KEEPS_FIFTH", "wrong-value"),
    "inputs-bfloat16.npz": ("__nv_bfloat16", "KEEPS_FIFTH", "wrong-value"),
    "inputs-probe.npz": ("float", "NARROW_INDEX", "index-overflow"),
}
