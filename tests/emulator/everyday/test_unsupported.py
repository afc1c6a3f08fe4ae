"""What cannot run is neither a pass nor a fault of the kernel."""

import pytest

import gpuops
from tests.emulator.everyday.running import blank, runner
from tests.helpers import kernel

run = runner("unsupported.cu")


@pytest.mark.parametrize(
    ("name", "feature", "line"),
    [
        ("sparse", "sparse tensor-core products", 2),
        ("blackwell", "tcgen05", 7),
        ("texture_read", "textures and surfaces", 8),
        ("surface_write", "textures and surfaces", 9),
    ],
)
def test_the_feature_and_its_line_are_named(name, feature, line):
    with pytest.raises(gpuops.DeviceError, match=rf"(?s){feature}.*unsupported.cu:{line}: "):
        run(name, 2, 32, blank(4, dtype="u4"), device="cpu")


def test_the_other_kernels_of_that_source_still_run():
    assert run("ordinary", 1, 1, blank(1, dtype="u4"), device="cpu")[0] == 5


def test_what_does_not_even_compile_is_not_blamed_on_the_source():
    with pytest.raises(gpuops.DeviceError, match=r"(?s)dynamic parallelism.*kernel.cu:3: c<"):
        kernel("", "c<<<1, 1>>>();", "__global__ void c() {}\n")((1,), (1,), ())
