"""What a kernel's compiler options mean."""

import re
from collections.abc import Sequence

from gpuops.compiler.cccl import cupy_headers

_FTZ = re.compile(r"(?:^|\s)--?ftz[=\s]\s*(true|false)\b")
_FAST_MATH = {"--use_fast_math", "-use_fast_math"}


def flushes_subnormals(options: Sequence[str]) -> bool:
    """As in NVRTC, the last `ftz` decides, wherever it stands. Fast maths only sets its default."""
    if settings := _FTZ.findall(" ".join(options)):
        return bool(settings[-1] == "true")
    return any(option.strip() in _FAST_MATH for option in options)


def cupy_options(options: Sequence[str]) -> tuple[str, ...]:
    """A RawKernel's options, then those that CuPy adds. Its flush-to-zero overrides the user's."""
    headers = cupy_headers()
    # Only the nvcc backend takes an optimisation level, which is for host code.
    own = (option for option in options if not re.fullmatch(r"-O\d", option))
    return (*own, *([f"-I{headers}"] if headers else []), "-ftz=true")
