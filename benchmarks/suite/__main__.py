"""Measures the suite's speed without a GPU, and prints the rows of docs/performance.md."""

import argparse
import os
import platform
import re
import tempfile
from importlib import metadata
from pathlib import Path

from benchmarks.suite import arrays, commands, tensor_cores
from gpuops.compiler.toolchain import toolchain

FIGURES = {
    "quick": commands.quick_tier,
    "full": commands.full_tier,
    "tests": commands.tests,
    "operator": commands.one_operator,
    "coverage": commands.line_coverage,
    "help": commands.help_text,
    "plugin": commands.plugin,
    "device": arrays.cpu_device,
    "gemm": tensor_cores.gemm,
    "compare": arrays.comparison,
    "scaling": arrays.scaling,
    "host": arrays.host,
}


def _machine() -> str:
    names = re.findall(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    return (
        f"{len(os.sched_getaffinity(0))} cores of {(names or [platform.machine()])[0]}, "
        f"with Python {platform.python_version()}, NumPy {metadata.version('numpy')}, "
        f"llvmlite {metadata.version('llvmlite')} and NVRTC {toolchain().version}."
    )


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.suite", description=__doc__)
    parser.add_argument("figure", nargs="*", help=f"of {', '.join(FIGURES)}; by default all")
    chosen = parser.parse_args().figure or list(FIGURES)
    if unknown := [name for name in chosen if name not in FIGURES]:
        parser.error(f"there is no figure {unknown[0]!r}; choose from {', '.join(FIGURES)}")
    print(f"{_machine()}\n\n| Work | Target | Result |\n|---|---|---|", flush=True)
    with tempfile.TemporaryDirectory() as scratch:
        for name in chosen:
            for row in FIGURES[name](Path(scratch)):
                print(row, flush=True)


if __name__ == "__main__":
    main()
