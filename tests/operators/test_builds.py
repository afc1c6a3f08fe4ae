import pytest

import gpuops
from gpuops.core.engine import bind_copy
from gpuops.core.kernel import BoundKernel
from gpuops.devices.discovery import get_device
from gpuops.suite.selection import select_cases
from gpuops.validation.runner import Trial
from gpuops.validation.shapes import element_count
from tests.helpers import builds_for_sm_90

PATHS = {"cos_sim": ["contiguous", "strided"]}


@pytest.mark.parametrize("name", gpuops.operators())
def test_every_kernel_builds_to_an_sm_90_cubin(name):
    sources = {}
    for case in select_cases([name], "full", []):
        if element_count(case.shapes) < 5000:  # the larger ones add time, and no variant
            for step in Trial(case, get_device("cpu"), seed=0).plan._steps:
                assert isinstance(step, BoundKernel)
                sources[step.name] = step.module.program.source
    paths = PATHS.get(name, ["contiguous", "broadcast", "strided"])
    types = {each.rpartition("_")[0] for each in sources}
    assert set(sources) == {
        f"{t}_{path}{bits}" for t in types for path in paths for bits in (32, 64)
    }
    assert all(map(builds_for_sm_90, sources.values()))


@pytest.mark.parametrize("dtype", ["bool", "float16", "float32", "float64"])
@pytest.mark.parametrize("layout", ["contiguous", "padded", "transposed"])
def test_the_copies_that_plans_add_build_too(layout, dtype, make_tensor):
    source, target = make_tensor((5, 32), dtype, layout=layout), make_tensor((5, 32), dtype)
    assert builds_for_sm_90(bind_copy(source, target).module.program.source)
