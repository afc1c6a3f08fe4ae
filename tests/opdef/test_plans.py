import numpy as np
import pytest

import gpuops
from gpuops import Tensor
from gpuops.core.strides import may_overlap_itself
from tests.helpers import on_device


@pytest.fixture
def tensors():
    return [Tensor(shape, "float32") for shape in [(4, 1), (1, 5), (4, 5)]]


def test_create_configure_allocate_fill_run(tensors):
    a, b, out = tensors
    plan = gpuops.create("divide").configure(a, b, out=out)
    assert all(each.is_resizable for each in tensors)
    for each in tensors:
        each.allocate()
    assert not any(each.is_resizable for each in tensors)
    for top in (1, 7):
        host_a, host_b = np.full((4, 1), top, "f4"), np.arange(1, 6, dtype="f4")[None]
        a.set(host_a)
        b.set(host_b)
        plan.run()
        assert np.array_equal(out.get(), host_a / host_b)


def test_a_plan_makes_its_outputs_if_none_are_given():
    plan = gpuops.create("cos_sim").configure(on_device([[3.0, 4.0]]), on_device([0.0, 2.0]))
    (out,) = plan.outputs
    assert (out.shape, out.dtype, out.is_resizable) == ((1,), "float64", True)
    out.allocate()
    plan.run()
    assert out.get().tolist() == [0.8]


@pytest.mark.parametrize("forgotten", range(3))
def test_running_before_allocation_is_an_error(tensors, forgotten):
    plan = gpuops.create("divide").configure(*tensors[:2], out=tensors[2])
    for each in tensors[:forgotten] + tensors[forgotten + 1 :]:
        each.allocate()
    with pytest.raises(gpuops.StateError, match=r"divide: .* is not allocated"):
        plan.run()


def test_running_after_a_resize_is_an_error(tensors):
    plan = gpuops.create("divide").configure(*tensors[:2], out=tensors[2])
    tensors[2].resize((2, 5))
    for each in tensors:
        each.allocate()
    with pytest.raises(gpuops.StateError, match=r"resized from \(4, 5\)"):
        plan.run()


def test_an_allocated_tensor_keeps_its_shape_and_its_memory():
    tensor = on_device(np.int8([1, 2]))
    with pytest.raises(gpuops.StateError, match="cannot be resized"):
        tensor.resize((3,))
    assert tensor.allocate().get().tolist() == [1, 2]


def test_configure_checks_shapes_and_dtypes(tensors):
    divide, (a, b, _) = gpuops.create("divide"), tensors
    with pytest.raises(gpuops.ShapeError, match=r"out must have the shape \(4, 5\), not \(5, 4\)"):
        divide.configure(a, b, out=Tensor((5, 4), "float32"))
    with pytest.raises(gpuops.DTypeError, match="out must be float32, not float16"):
        divide.configure(a, b, out=Tensor((4, 5), "float16"))
    with pytest.raises(gpuops.UsageError, match="takes Tensors"):
        divide.configure(a, np.ones(5, "f4"))


def test_set_and_get_need_memory_and_the_right_values():
    tensor = Tensor((2,), "uint8")
    for use in (tensor.get, lambda: tensor.set(0)):
        with pytest.raises(gpuops.StateError, match="allocate"):
            use()
    tensor.allocate().set(5)
    with pytest.raises(gpuops.ShapeError, match=r"shape \(3,\)"):
        tensor.set([1, 2, 3])
    for bad in ([1, 256], [1, -1], [1, 1.5], [1, np.nan], ["a", "b"]):
        with pytest.raises(gpuops.DTypeError):
            tensor.set(bad)
    assert tensor.get().tolist() == [5, 5]


@pytest.mark.parametrize("shape", [(), (3,)])
def test_negative_zero_and_subnormals_survive_the_trip(shape):
    for value in (-0.0, 1e-45):
        host = np.full(shape, value, np.float32)
        assert on_device(host).get().tobytes() == host.tobytes()


def test_sizes_past_the_limits_are_refused_at_once():
    with pytest.raises(gpuops.ShapeError, match="below 0"):
        Tensor((-1,), "int8")
    with pytest.raises(gpuops.ShapeError, match="past the limit"):
        Tensor((2**40,), "int8")
    with pytest.raises(gpuops.DeviceError, match="out of memory"):
        Tensor((2**38,), "float64", device="cpu").allocate()


@pytest.mark.parametrize(
    ("shape", "strides", "overlaps"),
    [
        ((3, 4), (4, 1), False),
        ((3, 4), (-1, 3), False),
        ((1, 4), (0, 2), False),
        ((3, 4), (0, 1), True),
        ((3, 4), (3, 1), True),
        ((3, 0), (0, 1), False),
    ],
)
def test_self_overlap(shape, strides, overlaps):
    assert may_overlap_itself(shape, strides) is overlaps
