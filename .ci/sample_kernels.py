"""Compiles and runs kernels from every CUDA file, to try another NVRTC in a few seconds.

Elementwise operators share their templates, so a few with each header stand for the rest. Every
other operator runs. Each runs a gradient too, and the dtypes take turns.
"""

import os
import sys
from collections import defaultdict
from concurrent.futures import ProcessPoolExecutor
from itertools import chain

from gpuops.compiler.toolchain import toolchain
from gpuops.core.kernel import recording
from gpuops.devices.discovery import get_device
from gpuops.errors import GpuopsError
from gpuops.jobs.selection import select_operators
from gpuops.opdef.elementwise import Elementwise
from gpuops.opdef.operator import Operator
from gpuops.validation.cases import cases_for
from gpuops.validation.runner import run_case
from gpuops.validation.tiers import TIERS


def sample() -> list[Operator]:
    families = defaultdict(list)
    for operator in select_operators([]):
        key = operator._preamble if isinstance(operator, Elementwise) else operator
        families[key].append(operator)
    return [operator for family in families.values() for operator in family[::5]]


OPERATORS = sample()


def problems_of(turn: int) -> list[str]:
    operator = OPERATORS[turn]
    dtype = operator.dtypes[turn % len(operator.dtypes)]
    cases = [case for case in cases_for(operator, TIERS["quick"]) if case.dtype == dtype]
    gradients = [case for case in cases if case.gradient_of]
    problems = []
    for case in [cases[0], *gradients[:1]]:
        try:
            with recording() as kernels:
                run_case(case, get_device("cpu"), seed=0)
            problems += [] if kernels else [f"{case.id}: it compiled nothing"]
        except GpuopsError as error:
            problems.append(f"{case.id}: {error}")
    return problems


if __name__ == "__main__":
    version = toolchain().version
    with ProcessPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        found = list(chain.from_iterable(pool.map(problems_of, range(len(OPERATORS)))))
    print(*found, f"NVRTC {version}: {len(OPERATORS)} operators, {len(found)} failed", sep="\n")
    sys.exit(bool(found))
