"""Finds CCCL, the headers of CUB and libcu++. Cooperative groups need them too."""

from functools import cache
from importlib import metadata
from importlib.machinery import PathFinder
from pathlib import Path
from typing import NamedTuple


class Cccl(NamedTuple):
    version: str = ""
    folders: tuple[Path, ...] = ()


def cupy_headers() -> Path | None:
    """Found on disk. Importing CuPy takes a second, and a front end may have taken its place."""
    spec = PathFinder.find_spec("cupy")
    return Path(spec.origin).parent / "_core/include" if spec and spec.origin else None


@cache
def cccl() -> Cccl:
    """NVIDIA's wheel, or else the copy inside CuPy, or else none."""
    try:
        wheel = metadata.distribution("nvidia-cuda-cccl")
    except metadata.PackageNotFoundError:
        return _inside_cupy()
    root = Path(str(wheel.locate_file("nvidia/cu13/include/cccl")))
    return Cccl(wheel.version, (root,))


def _inside_cupy() -> Cccl:
    if (headers := cupy_headers()) is None:
        return Cccl()
    root = headers / "cupy/_cccl"
    try:
        version = (root / "libcudacxx/cuda/std/__cccl/version.h").read_text(errors="replace")
    except OSError:
        return Cccl()
    return Cccl(version, tuple(root / library for library in ("libcudacxx", "cub", "thrust")))
