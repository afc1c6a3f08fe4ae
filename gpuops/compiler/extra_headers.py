"""Finds the headers that NVRTC's own wheels lack: in a wheel of theirs, or else in a toolkit."""

import os
import shutil
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import cache
from importlib import metadata
from pathlib import Path
from typing import NamedTuple

from gpuops.compiler.cache import fingerprint
from gpuops.compiler.toolchain import toolchain


class ExtraHeaders(NamedTuple):
    word: str  # in any source that needs them
    file: str
    wheels: tuple[tuple[str, str], ...]  # each with its folder; the first is the one to install


class HeaderFolder(NamedTuple):
    path: Path
    version: str


def extra_headers() -> tuple[ExtraHeaders, ...]:
    """The mma.h of CUDA 13 serves NVRTC 12 too, but its cuRAND does not."""
    crt = ("nvidia-cuda-crt", "nvidia/cu13"), ("nvidia-cuda-nvcc-cu12", "nvidia/cuda_nvcc")
    curand = {13: ("nvidia-curand", "nvidia/cu13"), 12: ("nvidia-curand-cu12", "nvidia/curand")}
    return (
        ExtraHeaders("mma.h", "crt/mma.h", crt),
        ExtraHeaders("curand", "curand_kernel.h", (curand[toolchain().major],)),
    )


def extra_folders(texts: Sequence[str]) -> list[HeaderFolder]:
    """Only those that the texts ask for, so that no other compile depends on a toolkit."""
    wanted = (extra for extra in extra_headers() if any(extra.word in text for text in texts))
    return list(filter(None, map(folder_of, wanted)))


@cache
def folder_of(extra: ExtraHeaders) -> HeaderFolder | None:
    for root, version in _roots(extra):
        with suppress(OSError):
            contents = (root / "include" / extra.file).read_bytes()
            return HeaderFolder(root / "include", fingerprint([version, contents]))
    return None


def _roots(extra: ExtraHeaders) -> Iterator[tuple[Path, str]]:
    for name, folder in extra.wheels:
        with suppress(metadata.PackageNotFoundError):
            wheel = metadata.distribution(name)
            yield Path(str(wheel.locate_file(folder))), wheel.version
    yield from ((root, os.path.realpath(root)) for root in _toolkits())


def _toolkits() -> list[Path]:
    nvcc = shutil.which("nvcc")
    named = [os.environ.get("CUDA_PATH"), os.environ.get("CUDA_HOME")]
    roots = [*named, nvcc and Path(nvcc).resolve().parent.parent, "/usr/local/cuda"]
    return [Path(root) for root in roots if root]
