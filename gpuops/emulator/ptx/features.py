"""What the emulator leaves out on purpose, in the words of CUDA C++ and not of PTX."""

import re

from gpuops.emulator.ptx.syntax import Instruction

# Each is searched for in the mnemonic, a space, and the operands.
_FEATURES = {
    "Blackwell's tensor cores (tcgen05)": r"^tcgen05\b",
    "sparse tensor-core products (mma.sp)": r"^(?:mma|wgmma\.mma_async)\.sp\b",
    "textures and surfaces": r"^(?:tex|tld4|txq|suld|sust|sured|suq|istypep)\b",
    "tensor copies in im2col mode": r"^cp\S*\.im2col",
    "launches from a kernel (dynamic parallelism)": r"^call.*\b(?:__cudaCDP|cuda[A-Z])",
}


def unsupported_feature(instruction: Instruction) -> str | None:
    text = f"{instruction.mnemonic} {' '.join(instruction.operands)}"
    return next((name for name, pattern in _FEATURES.items() if re.search(pattern, text)), None)
