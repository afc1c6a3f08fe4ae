"""All that these tests need of gpuops beyond its public interface. When code moves, mend this."""

from gpuops.bench import results as bench
from gpuops.cli import app, main
from gpuops.compiler.toolchain import toolchain
from gpuops.documents import plain
from gpuops.jobs import ENTRY_POINTS
from gpuops.jobs.selection import select_cases
from gpuops.validation.crosscheck import record as crosscheck
from gpuops.validation.gradients import set_up_gradient

__all__ = ["ENTRY_POINTS", "app", "main"]

STAND_IN = "tests.reporting.stand_in"  # a module that answers to cuda, and is no GPU


def nvrtc_version():
    return toolchain().version


def cases_of(operator, tier):
    return select_cases([operator], tier, [])


def inputs_of(case, seed):
    """Each set of arrays that the case runs on, by name."""
    yield from case.draws(seed)
    if case.followed_by:
        yield case.followed_by.draw(seed)


def douts_of(case, seed, device):
    run = set_up_gradient(case, case.draw(seed), device, seed)
    return {name: tensor.host for name, tensor in run.inputs.items() if name.startswith("dout")}


def read_bench(path):
    return bench.FORMAT.header | plain(bench.FORMAT.read(path, bench.Benchmark))


def read_crosscheck(path):
    return crosscheck.FORMAT.header | plain(crosscheck.FORMAT.read(path, crosscheck.Record))
