import itertools
import tracemalloc

import numpy as np
import pytest
from scipy.ndimage import correlate

import gpuops
from gpuops import ops
from gpuops.catalog import REGISTRY
from gpuops.catalog.common import whole_numbers
from gpuops.harness.compare import compare
from gpuops.numerics.dtypes import FLOATS, float_info
from gpuops.opdef.flattening import flatten
from gpuops.opdef.reference import expectations

INF, NAN = np.inf, np.nan
X = np.float32([[[[3, -1, 4, 1, -5], [9, 2, -6, 5, 3], [-5, 8, 9, -7, 9], [3, 2, -3, 8, 4]]]])
W = np.float32([[[[1, 2], [-3, 4]]]])
TWO = {"kernel_size": 2}
OVERHANGING = {"kernel_size": 3, "stride": 2, "padding": 1, "ceil_mode": True}

# The results are PyTorch 2.13's.
FROM_PYTORCH = [
    ("conv2d", [X, W], {}, [[[-18, -23, 44, -12], [60, 2, -51, 68], [10, 8, 36, 3]]]),
    (
        "conv2d",
        [X, W, [0.5]],
        {"stride": (2, 3), "padding": (1, 2), "dilation": (2, 1)},
        [[[0.5, -29.5, -8.5], [0.5, -27.5, -8.5]]],
    ),
    (
        "conv2d",
        [X.reshape(1, 2, 2, 5), np.concatenate([W, -W[:, :, ::-1]])],
        {"groups": 2},
        [[[-18, -23, 44, -12]], [[-54, -8, 42, -73]]],
    ),
    ("max_pool2d", [X], TWO, [[[9, 5], [8, 9]]]),
    ("max_pool2d", [X], TWO | {"ceil_mode": True}, [[[9, 5, 3], [8, 9, 9]]]),
    ("max_pool2d", [X], OVERHANGING | TWO | {"stride": 3}, [[[3, 4], [3, 9]]]),
    (
        "max_pool2d",
        [X],
        TWO | {"stride": (1, 2), "padding": 1, "dilation": (3, 2)},
        [[[8, 8, -7], [2, 8, 8], [2, 5, 5]]],
    ),
    ("max_pool2d", [[[[[1]]]]], TWO | {"padding": 1, "dilation": 2}, [[[-INF]]]),
    ("avg_pool2d", [X], TWO | {"ceil_mode": True}, [[[3.25, 1, -1], [2, 1.75, 6.5]]]),
    ("avg_pool2d", [18 * X], OVERHANGING, [[[26, 10, 8], [38, 36, 44], [15, 21, 36]]]),
    (
        "avg_pool2d",
        [18 * X],
        OVERHANGING | {"count_include_pad": False},
        [[[58.5, 15, 18], [57, 36, 66], [45, 42, 108]]],
    ),
]
FAR = 2**31 - 1
BY_HAND = [
    ("conv2d", [[[[[2]]]], [[[[INF]]]]], {"padding": (0, 1)}, [[[NAN, INF, NAN]]]),
    ("conv2d", [X[:, :0], W[:, :0], [7]], {"stride": 4}, [[[7]]]),
    ("conv2d", [X, W], {"padding": (FAR, 0), "stride": (FAR, 3)}, [[[0, 0], [-18, -12], [0, 0]]]),
    (
        "max_pool2d",
        [[[[[-0.0, 0, -0.0, -1, NAN, 1]]]]],
        {"kernel_size": (1, 2), "stride": 1},
        [[[0, 0, -0.0, NAN, NAN]]],
    ),
    ("max_pool2d", [X], {"kernel_size": FAR, "padding": FAR // 2}, [[[9]]]),
    ("avg_pool2d", [X], {"kernel_size": 2**30, "padding": 2**29}, [[[43 / 2**60]]]),
]


@pytest.mark.parametrize(("name", "inputs", "attrs", "expected"), FROM_PYTORCH + BY_HAND)
def test_known_values(name, inputs, attrs, expected, assert_matches):
    op = gpuops.create(name, **attrs)
    for compute in (op, op.reference):
        assert_matches(compute(*map(np.float32, inputs)), np.float32([expected]), ulp=0)


@pytest.mark.parametrize("seed", range(20))
def test_conv2d_agrees_with_scipy(seed):
    """With so small an image, some references go by taps and some by results."""
    rng = np.random.default_rng(seed)
    stride, padding, dilation = rng.integers([[1], [0], [1]], 3, (3, 2)).tolist()
    x = whole_numbers(-9, 9).sample((2, 6, *rng.integers(7, 10, 2)), "float32", rng)
    weight = whole_numbers(-9, 9).sample((4, 3, *rng.integers(1, 5, 2)), "float32", rng)
    padded = np.pad(x, [(0, 0), (0, 0), *zip(padding, padding, strict=True)])
    dilated = np.zeros((4, 3, *((np.array(weight.shape[2:]) - 1) * dilation + 1)))
    dilated[..., :: dilation[0], :: dilation[1]] = weight
    op = gpuops.create("conv2d", stride=stride, padding=padding, dilation=dilation, groups=2)
    results = op(x, weight), op.reference(x, weight)
    for image, each in itertools.product(range(2), range(4)):
        group = np.split(padded[image], 2)[each // 2]
        axes = zip(group.shape, dilated[each].shape, [1, *stride], strict=True)
        inside = tuple(slice(taps // 2, n - (taps - 1) // 2, step) for n, taps, step in axes)
        (expected,) = correlate(group, dilated[each])[inside]
        assert all(np.array_equal(result[image, each], expected) for result in results)


@pytest.mark.parametrize("dtype", FLOATS, ids=str)
@pytest.mark.parametrize("side", [3, 40])
def test_an_average_neither_overflows_nor_underflows(side, dtype, assert_matches):
    info = float_info(dtype)
    sizes = np.array([info.max, info.smallest_subnormal], dtype).reshape(1, 2, 1, 1)
    x = np.tile(sizes, (side, side))
    means = ops.avg_pool2d(x, kernel_size=side)
    assert_matches(means, sizes, ulp=4)
    assert means.all()


def test_16_bit_floats_accumulate_in_float32():
    x = np.full((1, 8, 16, 16), 0.1, np.float16)
    assert ops.conv2d(x, np.ones_like(x)) == x.flat[0] * np.float16(2048)


@pytest.mark.parametrize("dtype", FLOATS, ids=str)
@pytest.mark.parametrize("name", ["conv2d", "avg_pool2d"])
def test_the_bound_rejects_a_kernel_that_misses_one_tap(name, dtype):
    x = whole_numbers(-2, 2).sample((4, 1, 40, 41), dtype)
    x[..., -1, -1] = 2
    others, attrs = (
        ([np.ones_like(x[:1])], {}) if name == "conv2d" else ([], {"kernel_size": (40, 41)})
    )
    op = gpuops.create(name, **attrs)
    (expected,) = expectations(*flatten(REGISTRY.find(name), op.attrs, [x, *others])[:3])
    assert compare(op(x, *others), expected).ok
    x[..., -1, -1] = 0
    assert compare(op(x, *others), expected).wrong == 4


@pytest.mark.parametrize("side", [9, 199])
@pytest.mark.parametrize("name", ["conv2d", "max_pool2d", "avg_pool2d"])
def test_a_reference_takes_memory_in_step_with_its_input(name, side):
    x = np.ones((1, 1, 200, 200))
    others, attrs = (
        ([x[..., :side, :side]], {}) if name == "conv2d" else ([], {"kernel_size": side})
    )
    attrs = gpuops.create(name, stride=1, **attrs).attrs
    tracemalloc.start()
    try:
        REGISTRY.find(name).reference(x, *others, **attrs)
        assert tracemalloc.get_traced_memory()[1] < 8 * x.nbytes
    finally:
        tracemalloc.stop()


def test_blocks_past_the_longest_grid_go_to_its_third_axis(
    monkeypatch, make_tensor, assert_matches
):
    monkeypatch.setattr("gpuops.core.geometry.MAX_GRID_X", 3)
    x = make_tensor((1, 1, 25, 40), "float32", fill=gpuops.normal())
    assert_matches(ops.max_pool2d(x, kernel_size=1), x.host, ulp=0)
    one = make_tensor((1, 1, 1, 1), "float32", fill=gpuops.uniform(1, 1))
    assert_matches(ops.conv2d(x, one), x.host, ulp=0)


@pytest.mark.parametrize(
    ("name", "inputs", "attrs", "reason"),
    [
        ("conv2d", [X, W], {"groups": 2}, "do not divide into 2 groups"),
        ("conv2d", [X, W], {"dilation": 4}, "the window spans 5"),
        ("max_pool2d", [X], TWO | {"padding": 2}, "at most half of kernel_size"),
        ("avg_pool2d", [X], TWO | {"stride": 1}, r"out must have the shape \(1, 1, 3, 4\)"),
    ],
)
def test_an_error_leaves_out_untouched(name, inputs, attrs, reason):
    out = np.full((1, 1, 2, 2), 7, np.float32)
    with pytest.raises(gpuops.GpuopsError, match=reason):
        getattr(ops, name)(*inputs, out=out, **attrs)
    assert (out == 7).all()
