import numpy as np
import pytest

import gpuops
from gpuops import Tensor, TensorSpec, ops

X = np.arange(6, dtype="int16").reshape(2, 3)


@pytest.mark.parametrize(
    ("call", "wanted"),
    [
        (lambda: ops.permute_dims(X, axes=[-1, 0]), [[0, 3], [1, 4], [2, 5]]),
        (lambda: ops.reshape(X.T, (-1, 3)), [[0, 3, 1], [4, 2, 5]]),
        (lambda: ops.reshape(X, TensorSpec((1,), "int64", value=[6])), [0, 1, 2, 3, 4, 5]),
        (lambda: ops.broadcast_to(X[:, :1], [2, 2]), [[0, 0], [3, 3]]),
        (lambda: ops.flip(X), [[5, 4, 3], [2, 1, 0]]),
        (lambda: ops.concat((X, X[:, :1]), axis=1), [[0, 1, 2, 0], [3, 4, 5, 3]]),
        (lambda: ops.add_n([X * 6000] * 6)[1], [-23072, 12928, -16608]),
        (lambda: ops.take(X, np.array([[-1], [0]]), axis=1), [[[2], [0]], [[5], [3]]]),
        (lambda: ops.take(np.arange(400, dtype="int16"), -301), 99),  # too large for int8
        (lambda: ops.reshape(X, range(3, 1, -1)), [[0, 1], [2, 3], [4, 5]]),
        (lambda: ops.reshape(X, np.array(6)), [0, 1, 2, 3, 4, 5]),
        (lambda: ops.pad(X[0], widths=[[2, 1]], value=-7), [-7, -7, 0, 1, 2, -7]),
        (lambda: ops.pad(X[0], widths=[[2, 1]], mode="edge"), [0, 0, 0, 1, 2, 2]),
        (lambda: ops.pad(X[0], widths=[[5, 1]], mode="reflect"), [1, 0, 1, 2, 1, 0, 1, 2, 1]),
        (
            lambda: ops.reformat(X.reshape(1, 3, 1, 2), src="NCHW", dst="NCHW4")[0, 0, 0],
            [[0, 2, 4, 0], [1, 3, 5, 0]],
        ),
        (
            lambda: ops.reformat(X.reshape(1, 3, 1, 2), src="NCHW", dst="NHWC")[0, 0],
            [[0, 2, 4], [1, 3, 5]],
        ),
    ],
)
def test_values_worked_out_by_hand(call, wanted):
    assert call().tolist() == wanted


def test_split_gives_a_tuple_even_of_one():
    assert [each.tolist() for each in ops.split(X, sizes=[-1, 1], axis=1)] == [
        [[0, 1], [3, 4]],
        [[2], [5]],
    ]
    (whole,) = ops.split(X, sizes=[2])
    assert whole.tolist() == X.tolist()


def test_add_n_rounds_once_however_long_the_list():
    terms = [np.full(3, each, "float16") for each in (2048, *[1] * 8)]
    assert ops.add_n(terms).tolist() == [2056] * 3


@pytest.mark.parametrize(
    ("dtype", "index"),
    [("int8", 3), ("int32", -4), ("int64", 2**32), ("int64", -(2**63)), ("uint64", 2**64 - 1)],
)
def test_an_index_out_of_range_is_named_and_nothing_is_written(dtype, index, make_tensor):
    x, out = make_tensor((3, 4), "int32", fill=gpuops.integers()), make_tensor((2, 300, 4), "int32")
    indices = Tensor((2, 300), dtype, device=x.device).allocate()
    values = np.zeros(indices.shape, dtype)
    values[1, 298:] = index
    indices.set(values)
    out.set(7)
    plan = gpuops.create("take").configure(x, indices, out=out)
    with pytest.raises(IndexError, match=rf"take: indices\[1, 298\] is {index}, .* extent 3"):
        plan.run()
    assert (out.get() == 7).all()
    indices.set(2)
    plan.run()
    assert (out.get() == x.host[2]).all()


def test_the_reference_of_take_refuses_what_the_kernel_does():
    op = gpuops.create("take")
    for call in (op, op.reference):
        for indices in (np.int8([2]), np.uint64([2**64 - 1])):
            with pytest.raises(gpuops.IndexRangeError, match=r"take: indices\[0\]"):
                call(X, indices)
            assert call(X[:, :0], indices).shape == (1, 0)


@pytest.mark.parametrize(
    "call",
    [
        lambda: ops.flip(X, axis=[0] * 1000),
        lambda: ops.flip(X, axis=np.zeros((2, 40))),
        lambda: ops.permute_dims(X, axes=range(1000)),
        lambda: ops.reshape(X, np.zeros((9, 9))),
        lambda: ops.reshape(X, range(10**30)),
        lambda: ops.split(X, sizes=[1] * 1000),
        lambda: ops.split(X, sizes=[1] * 2000),
        lambda: ops.pad(X, widths=[[0, 0]] * 1000),
        lambda: ops.pad(X, widths=[[0, 0]] * 2, value=10**400),
        lambda: ops.concat([*[X] * 1000, X.astype("int8")]),
    ],
)
def test_a_long_value_is_refused_in_one_short_line(call):
    with pytest.raises(gpuops.GpuopsError, match=r"\A.{1,200}\Z"):
        call()


def test_a_plan_takes_views_of_memory_that_comes_later():
    """The second part of the result starts off a vector, though the whole is aligned."""
    parts = [Tensor((count,), "int8") for count in (3, 64)]
    plan = gpuops.create("concat").configure(parts)
    for value, tensor in enumerate([*parts, *plan.outputs]):
        tensor.allocate().set(value)
    plan.run()
    assert plan.outputs[0].get().tolist() == [0] * 3 + [1] * 64


def test_gradients_come_grouped_like_the_inputs():
    x, dout = np.ones((1, 2), "float32"), np.arange(6, dtype="float32").reshape(3, 2)
    ((first, second),) = gpuops.create("concat").grad(([x, dout[:2]],), dout)
    assert (first.tolist(), second.tolist()) == ([[0, 1]], [[2, 3], [4, 5]])
    dx, dshape = gpuops.create("broadcast_to").grad((x, (3, 2)), dout)
    assert (dx.tolist(), dshape) == ([[6, 9]], None)
    (dx,) = gpuops.create("split", sizes=[1, 2]).grad((dout,), (x, dout[:2]))
    assert dx.tolist() == [[1, 1], [0, 1], [2, 3]]
    (dxs,) = gpuops.create("add_n").grad(([x, x],), 3 * x)
    assert [dx.tolist() for dx in dxs] == [[[3, 3]]] * 2
    gpuops.check_gradient(gpuops.create("concat"), [x, dout])


def test_a_constant_must_be_known_and_on_the_host():
    with pytest.raises(gpuops.UsageError, match="shape needs a value"):
        ops.reshape(X, TensorSpec((1,), "int64"))
    with pytest.raises(gpuops.DTypeError, match="whole numbers on the host"):
        ops.reshape(X, Tensor((1,), "int64"))
