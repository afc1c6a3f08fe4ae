"""A call like an earlier one skips planning, and must be as right as if it had not."""

import gc
import weakref

import numpy as np
import pytest

import gpuops
from gpuops import Tensor, ops
from gpuops.core import walk
from gpuops.core.kernel import recording
from gpuops.opdef import calling
from gpuops.opdef.plan import Plan


@pytest.fixture
def plans(monkeypatch):
    made = []
    monkeypatch.setattr(calling, "Plan", lambda *given: made.append(1) or Plan(*given))
    return made


def tensor(values, dtype="float32"):
    result = Tensor(np.shape(values), dtype).allocate()
    result.set(values)
    return result


def window(base, start, count, step=1):
    result = Tensor((count,), base.dtype)
    result._place(base._memory, start * base.itemsize, (step * base.itemsize,))
    return result


def test_a_like_call_runs_on_its_own_arrays_with_no_plan(plans):
    subtract = gpuops.create("subtract")
    first = subtract(tensor([5, 6]), tensor([1, 1]))
    second = subtract(tensor([1, 2]), tensor([7, 9]))
    assert (first.get().tolist(), second.get().tolist(), len(plans)) == ([4, 5], [-6, -7], 1)


def test_the_same_tensor_twice_teaches_nothing():
    subtract, x = gpuops.create("subtract"), tensor([5, 6])
    subtract(x, x)
    assert subtract(x, tensor([1, 2])).get().tolist() == [4, 4]


def test_a_view_keeps_its_offset(plans):
    flip = gpuops.create("flip")
    flip(tensor([0, 0, 0]))
    assert (flip(tensor([1, 2, 3])).get().tolist(), len(plans)) == ([3, 2, 1], 1)


def test_another_alignment_stride_or_dtype_gets_its_own_plan():
    negative, values = gpuops.create("negative"), np.arange(40)
    for dtype in ("float32", "int32"):
        base = tensor(values, dtype)
        for start, step in [(0, 1), (1, 1), (4, 1), (0, 2)]:
            result = negative(window(base, start, 16, step)).get()
            assert (result.dtype, result.tolist()) == (dtype, (-values[start::step][:16]).tolist())


@pytest.mark.parametrize(("name", "shift"), [("negative", 0), ("negative", 4), ("flip", 0)])
def test_an_output_that_overlaps_is_still_right(name, shift, plans):
    op, values = gpuops.create(name), np.arange(5000)
    op(tensor(values[:4096]), out=tensor(values[:4096]))
    base = tensor(values)
    out = op(window(base, 0, 4096), out=window(base, shift, 4096))
    assert np.array_equal(out.get(), op.reference(values[:4096].astype("float32")))
    assert len(plans) == (1 if (name, shift) == ("negative", 0) else 2)


def test_attributes_that_are_equal_but_not_the_same_are_told_apart():
    x = tensor([-1.0])
    signs = [np.signbit(ops.leaky_relu(x, negative_slope=e).get()[0]) for e in (0.0, -0.0, 0.0)]
    assert signs == [True, False, True]
    ops.flip(x, axis=0)
    with pytest.raises(gpuops.InvalidAttributeError):
        ops.flip(x, axis=False)


def test_arrays_that_print_alike_are_told_apart():
    x = np.zeros((1, 2), "int8")
    with np.printoptions(formatter={"all": lambda _: "?"}):
        shapes = [ops.permute_dims(x, axes=np.array(each)).shape for each in ([0, 1], [1, 0])]
    assert shapes == [(1, 2), (2, 1)]


def test_a_recording_or_a_forced_variant_sees_a_fresh_plan(plans):
    negative, x = gpuops.create("negative"), tensor([1, 2])
    negative(x)
    with recording() as kernels:
        negative(x)
    with walk.force(path="strided"):
        negative(x)
    assert (len(kernels), len(plans)) == (1, 3)


def test_an_unallocated_output_is_still_an_error():
    negative = gpuops.create("negative")
    negative(tensor([1]), out=tensor([1]))
    with pytest.raises(gpuops.StateError, match="not allocated"):
        negative(tensor([1]), out=Tensor((1,), "float32"))


def test_a_python_number_may_differ_from_call_to_call(plans):
    subtract, x = gpuops.create("subtract"), tensor([5, 6])
    results = [subtract(number, x).get().tolist() for number in (1, 2.5, True, 1e300)]
    assert (results, len(plans)) == ([[-4, -5], [-2.5, -3.5], [-4, -5], [np.inf] * 2], 1)
    assert subtract(x, 1, out=x).get().tolist() == [4, 5]
    assert subtract(x, 2, out=x).get().tolist() == [2, 3]
    subtract(whole := tensor([1], "int32"), 1)
    with pytest.raises(gpuops.DTypeError, match="which int32 cannot hold"):
        subtract(whole, 0.5)


def test_several_launches_are_cached_and_each_call_has_its_own_scratch(plans):
    scan = gpuops.create("cumulative_sum")
    for value in (1, 2):
        assert scan(tensor(np.full(9000, value))).get()[-1] == 9000 * value
    assert len(plans) == 1


def test_no_memory_is_kept_alive():
    negative, x = gpuops.create("negative"), tensor([1, 2])
    buffers = [weakref.ref(each._memory) for each in (x, negative(x))]
    del x
    gc.collect()
    assert [each() for each in buffers] == [None, None]
