"""Which instructions need more than sm_80. NVRTC leaves inline assembly for ptxas to judge."""

import re
from functools import lru_cache

from gpuops.emulator.ptx.syntax import Function, UnsupportedPtx

_FLOAT8 = r"\.e(?:4m3|5m2)"
# Each is searched for in a mnemonic, and the first that is found decides.
_LEAST_TARGETS = {
    100: [
        r"^cvt(?=.*\.r[nz]\.)(?=.*\.satfinite).*\.tf32",
        rf"^cvt(?=.*\.bf16x2).*{_FLOAT8}",
        r"^(?:ld|st)\.(?:(?=.*\.v8\b).*\.[busf]32|(?=.*\.v4\b).*\.[busf]64)",
    ],
    90: [
        r"^(?:stmatrix|wgmma|elect|griddepcontrol)\b",
        r"^(?:setmaxnreg|tensormap|cp\S*\.bulk|fence\.proxy\.(?!alias)|mbarrier.*(?:_tx|try_wait))",
        r"[.:]cluster\b",
        r"^(?:add|min|max)\..*[su]16x2",
        r"^(?:min|max)\..*relu",
        r"^(?:add|sub|mul|ex2|tanh|setp?|atom|red)\..*bf16",
        r"^(?:atom|red)\..*\b(?:v\d|b128)",
        r"^fence\.(?:acquire|release)",
        r"^cvt(?!.*\.f32).*\.bf16",
        r"^cvt(?=.*\.ftz).*\.f32\.bf16",
        r"^cvt(?!.*\.rna).*\.tf32",
        r"^mma(?=.*\.m16n8).*\.f64",
    ],
    89: [_FLOAT8],
    86: [r"\.xorsign"],
}


@lru_cache(maxsize=4096)
def least_target(mnemonic: str) -> int:
    """0 for an instruction that every target of the CPU device has."""
    for capability, patterns in _LEAST_TARGETS.items():
        if any(re.search(pattern, mnemonic) for pattern in patterns):
            return capability
    return 0


def require_instructions(function: Function, capability: int) -> None:
    for mnemonic, instruction in function.first_uses.items():
        if (least := least_target(mnemonic[:200])) > capability:
            raise UnsupportedPtx(
                f"`{mnemonic}` needs sm_{least} or newer, and the target is sm_{capability}",
                instruction.place,
            )
