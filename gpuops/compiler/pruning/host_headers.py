"""Which `#include` lines are dropped, and what takes their place."""

import re
from collections.abc import Collection
from collections.abc import Set as AbstractSet

from gpuops.compiler.includes import HeaderSearch
from gpuops.compiler.shims import SHIM_FOLDER

_TORCH = r"(?:torch|ATen|c10|THC?)/.+"
# Their device code is of no use without their host code, even where the files are at hand.
HOST_LIBRARY = re.compile(
    rf"""{_TORCH} | pybind11/.+ | Python\.h | (?:cu(?:blas|dnn|fft|sparse|solver)|nccl)\w*\.h
    | curand\.h | cuda_profiler_api\.h | cuda_\w+_interop\.h | cuda\w*(?:Typedefs|GL|VDPAU)\.h
    | thrust/(?:device|host)_vector\.h | cub/device/.+""",
    re.VERBOSE,
)
# Names in std that libcu++ lacks too.
HOST_ONLY = re.compile(r"c(?:out|err)|endl|(?:unordered_)?(?:map|set)|vector|\w*(?:string|stream)")
# Nobody misses these, so they go without a warning.
_WELL_KNOWN = re.compile(
    r"""[a-z_]+ | (?:sys|bits|linux|arpa|netinet|GL|GLES\d?|EGL|X11|nvtx3|thrust)/.+
    | (?:ctype|dirent|dlfcn|errno|execinfo|fcntl|fenv|getopt|glob|libgen|locale|malloc|memory|mpi
        |netdb|nvml|omp|pthread|sched|setjmp|signal|stdarg|strings|time|unistd|wchar|\w+intrin
        |mma|curand\w+|nvToolsExt\w*)\.h""",
    re.VERBOSE,
)
# For a header that is dropped: the stand-ins that it may have brought, and the words that need one.
_BROUGHT = {
    "cuda_fp16.h": re.compile(r"half2?|__\w*half\w*|__h[a-z]\w*|h2?(?:exp|log|r?sqrt)"),
    "cuda_bf16.h": re.compile(r"(?:__|nv_|make_)\w*bfloat16\w*"),
    "cuda_fp8.h": re.compile(r"__nv_\w*fp8\w*"),
    "cuComplex.h": re.compile(r"(?:make_)?cu(?:Float|Double)?Complex|cuC[a-z]+"),
}
_TORCH_WORD = re.compile(r"at|c10|torch|C10_\w+|CUDA_KERNEL_\w+|gpuAtomic\w+")
# These are slow to compile, or may be missing. They stay only for a kernel that uses them.
_USED_THROUGH = {
    re.compile(r"mma\.h"): re.compile(r"b?mma_sync|\w+_matrix_sync|fragment|__float_to_tf32"),
    re.compile(r"curand_\w+\.h"): re.compile(r"curand\w*"),
    re.compile(r"thrust/.+"): re.compile(r"thrust"),
}


def stand_ins(name: str, used: AbstractSet[str], search: HeaderSearch) -> list[str] | None:
    """The headers that replace one which is not the user's own, or None if it stays."""
    if not HOST_LIBRARY.fullmatch(name):
        for header, word in _USED_THROUGH.items():
            if header.fullmatch(name) and any(map(word.fullmatch, used)):
                return None
        is_unused = any(header.fullmatch(name) for header in _USED_THROUGH)
        if not is_unused and (search.is_supplied(name) or name.startswith(("cub/", "cuda/"))):
            return None
    if "." not in name:
        return []
    brought = [header for header, word in _BROUGHT.items() if any(map(word.fullmatch, used))]
    if re.fullmatch(_TORCH, name):
        brought += ["gpuops/cuda_version.h"]
        brought += ["gpuops/torch.h"] * any(map(_TORCH_WORD.fullmatch, used))
    return brought


def is_well_known(name: str) -> bool:
    return bool(HOST_LIBRARY.fullmatch(name) or _WELL_KNOWN.fullmatch(name))


def standard_library(included: Collection[str], search: HeaderSearch) -> list[str]:
    """libcu++'s versions of the standard headers that a source includes, and its names in `std`."""
    names = (name for name in dict.fromkeys(included) if "." not in name)
    twins = [f"cuda/std/{name}" for name in names if search.is_supplied(f"cuda/std/{name}")]
    return [*twins, str(SHIM_FOLDER / "gpuops/libcudacxx.h")]
