"""Compares racecheck's and synccheck's verdicts with the CPU device's, on the same kernels.

Usage: compare_sanitizers.py FOLDER, where each run's output goes. The status is 1 if a verdict
differs or is missing, and 77 if compute-sanitizer is not installed or refuses the GPU.
"""

import os
import re
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np

import gpuops
from gpuops.emulator.options import sanitizing

KERNELS = Path(__file__).with_name("sanitizer_kernels.cu")
SKIPPED = 77
SECONDS_A_RUN = 60
FINISHED = "the kernel has finished"


class Tool(NamedTuple):
    name: str
    kinds: tuple[str, ...]  # of our faults that it should find too
    finding: str  # a pattern of its output
    all_clear: str
    faulty_kernels: tuple[str, ...]


TOOLS = [
    Tool(
        "racecheck",
        ("race",),
        r"Race reported between",  # as a warning within a warp, and else as an error
        r"RACECHECK SUMMARY: 0 hazards",
        ("read_after_write", "write_after_read", "write_after_write", "warp_in_lockstep"),
    ),
    Tool(
        "synccheck",
        ("barrier", "warp-mask"),
        r"Barrier error detected",
        r"ERROR SUMMARY: 0 errors",
        ("syncwarp_mask", "shuffle_mask"),
    ),
]


def launch(name: str, device: str) -> None:
    x, out = (gpuops.Tensor(64, "int32", device=device).allocate() for _ in range(2))
    x.set(np.arange(1, 65))
    gpuops.Kernel.from_file(KERNELS, name)((1,), (64,), (x, out))
    out.device.synchronize()


def our_verdict(tool: Tool, name: str) -> str:
    try:
        with sanitizing():
            launch(name, "cpu")
    except gpuops.KernelFault as fault:
        return "faulty" if fault.kind in tool.kinds else fault.kind
    return "clean"


def their_verdict(tool: Tool, output: str) -> str:
    if re.search(rf"^=+ .*{tool.finding}", output, re.MULTILINE):
        return "faulty"
    # A tool that never ran the kernel also counts no errors.
    if FINISHED in output and re.search(rf"^=+ {tool.all_clear}", output, re.MULTILINE):
        return "clean"
    return "no verdict"


def run_tool(program: str, folder: Path, tool: Tool, name: str) -> str:
    """Each kernel gets a process, since a finding may end CUDA."""
    path = folder / f"{tool.name}-{name}.txt"
    command = [program, "--tool", tool.name, sys.executable, __file__, "--launch", name]
    with path.open("w") as file:
        try:
            subprocess.run(command, stdout=file, stderr=file, timeout=SECONDS_A_RUN)
        except subprocess.TimeoutExpired:
            print(f"stopped after {SECONDS_A_RUN} s", file=file)
    return path.read_text(errors="replace")


def compare(folder: Path) -> int:
    toolkit = Path(os.environ.get("CUDA_HOME", "/usr/local/cuda"), "bin")
    program = shutil.which("compute-sanitizer") or shutil.which("compute-sanitizer", path=toolkit)
    if not program:
        print("compute-sanitizer is not installed")
        return SKIPPED
    folder.mkdir(parents=True, exist_ok=True)
    runs = [
        (tool, name + ending)
        for tool in TOOLS
        for name in tool.faulty_kernels
        for ending in ("", "_mended")
    ]
    agreed = 0
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        outputs = pool.map(partial(run_tool, program, folder), *zip(*runs, strict=True))
        for (tool, name), output in zip(runs, outputs, strict=True):
            if refusal := re.search(r"^=+ .*(Device not supported)", output, re.MULTILINE):
                pool.shutdown(cancel_futures=True)
                print(f"compute-sanitizer refuses this GPU: {refusal[1]}")
                return SKIPPED
            ours, theirs = our_verdict(tool, name), their_verdict(tool, output)
            agreed += ours == theirs
            mark = "" if ours == theirs else "  DIFFERENT"
            print(f"{name:26} gpuops: {ours:7} {tool.name}: {theirs}{mark}", flush=True)
    print(f"the verdicts agree on {agreed} of {len(runs)} kernels")
    return int(agreed < len(runs))


if __name__ == "__main__":
    match sys.argv[1:]:
        case ["--launch", name]:
            launch(name, "cuda")
            print(FINISHED, flush=True)
        case [folder]:
            sys.exit(compare(Path(folder)))
        case _:
            sys.exit(__doc__)
