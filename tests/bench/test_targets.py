"""Holds each case that has targets to its counts."""

import re

import pytest

from gpuops import Tensor
from gpuops.bench.measuring import count_case
from gpuops.bench.workloads import COMPUTE_BOUND, WITH_TARGETS, operator_workloads
from gpuops.catalog import REGISTRY
from gpuops.core.kernel import recording
from gpuops.devices.discovery import get_device

WORKLOADS = {
    each.name: each
    for name in WITH_TARGETS
    for each in operator_workloads(REGISTRY.find(name))
    if each.family
}


@pytest.mark.parametrize("name", WORKLOADS)
def test_counts(name):
    case, details = count_case(WORKLOADS[name], get_device("cpu"), seed=0)
    assert case.verdict == "passed", case.message
    counts = case.counts
    assert (counts.spill_bytes, counts.local_bytes, counts.access_bytes) == (0, 0, 16)
    assert counts.sector_efficiency >= 0.95
    assert counts.reads == 1 or case.family in COMPUTE_BOUND
    assert counts.conflict_ways <= 2, counts.conflict_at
    if case.family in ("mma", "attention"):
        assert counts.conflict_ways == 1, counts.conflict_at
        by_line = "\n".join(details.by_line())
        for access in ("read", "write"):  # of `ldmatrix` and `cp.async`
            assert re.search(rf"shared {access} of 16 bytes: .* no conflict, at mma\.cuh", by_line)


@pytest.mark.parametrize("name", WORKLOADS)
def test_the_kernels_that_are_counted_are_those_that_are_timed(name):
    def kernels(kind):
        case = WORKLOADS[name].problem(kind).case
        with recording() as launches:
            case.op.configure(*(Tensor(e.shape, e.dtype, device="cpu") for e in case.specs))
        return {(each.name, each.module.program.source) for each in launches}

    assert kernels("counts") == kernels("times") != set()
