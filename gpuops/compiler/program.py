"""Source in, compiled program out."""

import re
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from gpuops.compiler.cache import cached, fingerprint
from gpuops.compiler.includes import included_headers
from gpuops.compiler.nvrtc import run_nvrtc
from gpuops.compiler.toolchain import toolchain
from gpuops.errors import CompileError, suggestion

# CuPy's defaults, less its flush-to-zero. Line information leaves the code as it is.
_BASE_OPTIONS = ("--std=c++17", "--device-as-default-execution-space", "-lineinfo")

_ENTRY = re.compile(r"\.entry\s+([\w$]+)\s*(?:\(([^)]*)\))?([^{;]*)\{")
_PARAMETER = re.compile(r"\.param\b[^,]*?\.([busf])(\d+)\b[^,\[]*(?:\[(\d+)\])?")
_BLOCK_BOUND = re.compile(r"\.(?:maxntid|reqntid)\s+(\d+)(?:,\s*(\d+))?(?:,\s*(\d+))?")


@dataclass(frozen=True)
class Source:
    text: str
    options: tuple[str, ...] = ()
    name: str = "kernel.cu"


class Parameter(NamedTuple):
    kind: str  # PTX's: "u" or "s" for an integer or a pointer, "f" for a float, "b" for raw bytes
    size: int


class Signature(NamedTuple):
    parameters: tuple[Parameter, ...]
    max_threads: int | None  # from __launch_bounds__


@dataclass(frozen=True)
class Program:
    source: Source
    ptx: str
    cubin: bytes

    @cached_property
    def _signatures(self) -> dict[str, Signature]:
        return {name: _signature(*rest) for name, *rest in _ENTRY.findall(self.ptx)}

    def signature(self, kernel: str) -> Signature:
        if kernel not in self._signatures:
            raise CompileError(
                f'{self.source.name} has no extern "C" kernel named {kernel!r}; '
                + suggestion(kernel, self._signatures)
            )
        return self._signatures[kernel]


def _signature(parameters: str, directives: str) -> Signature:
    max_threads = None
    if bound := _BLOCK_BOUND.search(directives):
        x, y, z = map(int, bound.groups("1"))
        max_threads = x * y * z
    return Signature(
        tuple(
            Parameter(kind, int(bits) // 8 * int(count or 1))
            for kind, bits, count in _PARAMETER.findall(parameters)
        ),
        max_threads,
    )


def compile_source(source: Source, architecture: str) -> Program:
    """Compiles for `compute_NN`, which gives PTX, or for `sm_NN`, which adds a cubin."""
    if "\0" in source.text:
        raise CompileError(f"{source.name} holds a NUL character, where NVRTC would stop reading")
    tools = toolchain()
    options = (*_BASE_OPTIONS, *source.options, f"-I{tools.headers}", f"-arch={architecture}")

    def build() -> bytes:
        return b"\0".join(run_nvrtc(tools.library, source.text, source.name, options))

    # The toolkit's own headers are covered by their wheel's version.
    headers = included_headers(source.text, source.name, source.options)
    if headers is None:
        entry = build()
    else:
        key = [tools.version, tools.headers_version, source.name, source.text, *options]
        contents = [fingerprint([str(path), data]) for path, data in headers.items()]
        entry = cached("nvrtc", fingerprint([*key, *contents]), build)
    ptx, _, cubin = entry.partition(b"\0")
    return Program(source, ptx.decode(errors="replace"), cubin)
