"""Times Triton kernels, warm and sanitized, against TRITON_INTERPRET=1. It prints CPU times."""

import argparse
import os
import subprocess
import sys
from importlib import metadata

from benchmarks.suite.rows import Row

# What is run, and how many times faster than the interpreter it should be.
WORK = {
    "add": ("add, 2^20 float32", 10),
    "softmax": ("softmax, 512 x 781", 10),
    "layer_norm": ("layer norm, 512 x 1024", 10),
    "matmul": ("float16 matmul, 512 cubed", 5),
    "attention": ("causal float16 attention, 4 x 512 x 64", 10),
}
OVERHEADS = ("launch", "translation")


def _seconds(names: list[str], interpreted: bool) -> dict[str, float]:
    """In a process of its own, since Triton chooses its interpreter on import."""
    output = subprocess.run(
        [sys.executable, "-m", "benchmarks.frontends.timing", *names],
        env=os.environ | {"TRITON_INTERPRET": str(int(interpreted)), "OMP_NUM_THREADS": "1"},
        stdout=subprocess.PIPE,
        check=True,
    ).stdout
    return dict(zip(names, map(float, output.split()), strict=True))


def main() -> None:
    known = [*WORK, *OVERHEADS]
    parser = argparse.ArgumentParser("python -m benchmarks.frontends", description=__doc__)
    parser.add_argument("figure", nargs="*", help=f"of {', '.join(known)}; by default all")
    chosen = parser.parse_args().figure or known
    if unknown := [name for name in chosen if name not in known]:
        parser.error(f"there is no figure {unknown[0]!r}; choose from {', '.join(known)}")
    ours = _seconds(chosen, interpreted=False)
    theirs = _seconds([name for name in chosen if name in WORK], interpreted=True)
    print(f"Triton {metadata.version('triton')}, PyTorch {metadata.version('torch')}\n")
    print("| Work | Target | Result |\n|---|---|---|")
    for name, interpreted in theirs.items():
        (work, target), ratio = WORK[name], interpreted / ours[name]
        result = f"{ratio:.1f}x: {1000 * ours[name]:,.0f} ms against {1000 * interpreted:,.0f} ms"
        print(Row(work, f"{target}x", result, ratio >= target))
    if seconds := ours.get("launch"):
        print(Row("add of 100 elements, with its wrapper", "", f"{1000 * seconds:.2f} ms"))
    if seconds := ours.get("translation"):
        work = "translating attention with 128 x 64 tiles and heads of 128"
        print(Row(work, "under 1 s", f"{seconds:.2f} s", seconds < 1))


if __name__ == "__main__":
    main()
