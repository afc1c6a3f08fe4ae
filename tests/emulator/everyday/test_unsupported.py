"""What cannot run is neither a pass nor a fault of the kernel."""

import pytest

import gpuops
from tests.emulator.everyday.running import blank, runner
from tests.helpers import kernel

run = runner("unsupported.cu")


@pytest.mark.parametrize(
    ("name", "feature", "line"),
    [
        ("multiply", "tensor cores", 2),
        ("load_matrix", "tensor cores", 6),
        ("warp_group", "tensor cores", 9),
        ("texture_read", "textures and surfaces", 10),
        ("surface_write", "textures and surfaces", 11),
        ("in_clusters", "clusters", 12),
        ("cluster_rank", "clusters", 13),
    ],
)
def test_the_feature_and_its_line_are_named(name, feature, line):
    with pytest.raises(gpuops.DeviceError, match=rf"(?s){feature}.*unsupported.cu:{line}: "):
        run(name, 2, 32, blank(4, dtype="u4"), device="cpu")


def test_the_other_kernels_of_that_source_still_run():
    assert run("ordinary", 1, 1, blank(1, dtype="u4"), device="cpu")[0] == 5


@pytest.mark.parametrize(
    ("preamble", "body", "message"),
    [
        (
            "\n#include <mma.h>\n",
            "nvcuda::wmma::mma_sync(d, a, b, c);",
            r"(?s)tensor cores.*kernel.cu:2: #include <mma.h>",
        ),
        ("__global__ void c() {}\n", "c<<<1, 1>>>();", r"(?s)dynamic parallelism.*kernel.cu:3: c<"),
    ],
)
def test_what_does_not_even_compile_is_not_blamed_on_the_source(preamble, body, message):
    with pytest.raises(gpuops.DeviceError, match=message):
        kernel("", body, preamble)((1,), (1,), ())
