"""The stand-in is as unkind as a GPU, or a pass on it would say nothing."""

HEADER = """
import cupy, numpy as np, pytest, gpuops
from gpuops.emulator.options import Sample, launching
from tests.helpers import kernel, on_device
"""


def check(python, script):
    result = python("-c", HEADER + script)
    assert (result.returncode, result.stderr) == (0, "")


def test_memory_is_real_cupys_and_dirty_and_a_small_overrun_goes_unseen(python):
    script = """
tensor = gpuops.Tensor(100, "uint8").allocate()
assert type(tensor.to_cupy()).__module__ == "cupy"
assert tensor.get().all()
kernel("char* x", "x[100] = 0;")((1,), (1,), (tensor,))
assert tensor.get().all()
with pytest.raises(gpuops.DeviceError, match="Out of memory"):
    gpuops.Tensor(1 << 36, "uint8").allocate()
"""
    check(python, script)


def test_a_launch_heeds_no_mode_and_ends_only_when_its_stream_is_waited_for(python):
    script = """
x = on_device(np.zeros(2, "int32"))
racy = kernel("int* x", "x[blockIdx.x] = threadIdx.x + 1;")
with launching(sanitize=True, sample=Sample(lambda count: [0], 100)):
    with cupy.cuda.Stream(non_blocking=True):
        racy((2,), (64,), (x,))
    assert not x.to_cupy().get().any()
    assert x.get().all()
"""
    check(python, script)


def test_a_fault_is_late_and_sticky(python):
    script = """
x = on_device(np.zeros(4, "int32"))
kernel("char* x", "*(int*)(x + 1) = 1;")((1,), (1,), (x,))
for call in (cupy.cuda.runtime.deviceSynchronize, x.to_cupy().get):
    with pytest.raises(cupy.cuda.runtime.CUDARuntimeError, match="MisalignedAddress"):
        call()
with pytest.raises(gpuops.KernelFault) as caught:
    kernel("int* x", "")((1,), (1,), (x,))
assert caught.value.kind == "misaligned"
"""
    check(python, script)
