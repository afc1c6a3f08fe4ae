"""Shows that kernels which ran on the CPU device also build for a real GPU."""

from collections.abc import Iterable
from functools import cache

from gpuops.compiler.program import Source, compile_source
from gpuops.core.kernel import BoundKernel

_ARCHITECTURE = "sm_90"


def build_for_a_gpu(kernels: Iterable[BoundKernel]) -> None:
    """Raises CompileError for what only the assembler rejects, such as too much shared memory."""
    for kernel in kernels:
        if not kernel.module.program.cubin:
            _build(kernel.module.program.source)


@cache
def _build(source: Source) -> None:
    compile_source(source, _ARCHITECTURE)
