"""Picks `sm_90a` for a source that uses what only that target has. Every sm_90 GPU runs it."""

import re
from collections.abc import Iterable
from functools import lru_cache

from gpuops.compiler.text import uncommented

# Its instructions, under PTX's names or those of `cuda::ptx`, and the macros that guard them.
_SPECIFIC = re.compile(
    r"wgmma\.|setmaxnreg|tensormap[._]replace|__CUDA_ARCH_(?:FEAT_SM90_ALL|SPECIFIC__)"
)


def architecture_for(texts: Iterable[str], architecture: str) -> str:
    """`texts` are the source and the headers of its own. Other sources keep the plain target."""
    is_specific = architecture.endswith("_90") and any(map(_is_specific, texts))
    return architecture + "a" * is_specific


def specific_macros(architecture: str) -> list[str]:
    if not architecture.endswith("_90a"):
        return []
    return ["__CUDA_ARCH_FEAT_SM90_ALL=1", "__CUDA_ARCH_SPECIFIC__=900"]


@lru_cache(maxsize=256)
def _is_specific(text: str) -> bool:
    return bool(_SPECIFIC.search(text) and _SPECIFIC.search(uncommented(text)))
