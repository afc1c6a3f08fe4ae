"""Each kind of wrong kernel is caught, and its right twin passes."""

import itertools

import numpy as np
import pytest

import gpuops
from gpuops.devices.cpu import CpuBuffer
from tests.helpers import kernel
from tests.validation.faulty_operators import declare, failures


def test_the_right_twin_passes_in_every_layout_though_it_knows_no_strides():
    assert failures(declare("right")) == {}


@pytest.mark.parametrize(
    ("name", "case", "words"),
    [
        ("wrong_value", "4096/contiguous/typical", ["1 of 4,096", "out[4000]", "x[4000]", "1 ULP"]),
        ("missed_tail", "15/contiguous/typical", ["3 of 15", "3 were never written", "out[12]"]),
        ("unwritten", "scalar/contiguous/typical", ["never written"]),
        ("unwritten_nan", "12x3/contiguous/special", ["never written", "expected   nan"]),
        ("stray_write", "3/contiguous/typical", ["out-of-bounds write", "out[n] = 0"]),
        (
            "changed_input",
            "3/contiguous/typical",
            ["the input x was changed, in 3 of 3", "x[0] was"],
        ),
        ("flushes", "12x3/contiguous/special", ["actual    ", "0.0 (0x"]),
        ("loses_the_sign_of_zero", "12x3/contiguous/special", ["the sign of zero differs"]),
        ("ignores_strides", "5x35/x=transposed/typical", ["elements are wrong"]),
        ("ignores_strides", "5x35/out=sliced/typical", ["stray write", "in a gap of its layout"]),
    ],
)
def test_a_fault_is_caught_and_named(name, case, words):
    message = failures(declare(name))[case]
    assert all(each in message for each in words), message


def test_guard_bands_catch_a_stray_write_on_a_device_that_checks_no_bounds(monkeypatch):
    real = CpuBuffer.confine
    monkeypatch.setattr(CpuBuffer, "confine", lambda self, *_: real(self, 0, self.bytes.size))
    message = failures(declare("stray_write"))["3/contiguous/typical"]
    assert message.startswith("stray write: the guard band of out is damaged")
    assert message.endswith("first 1 element(s) past its end")


def elementwise(expression, reference, **fields):
    common = {"inputs": ["x"], "dtypes": ["int8"], "tolerance": gpuops.Tolerance(ulp=4)}
    return gpuops.Elementwise("demo", expression, reference=reference, **common | fields)


def test_an_integer_edge_is_caught_whatever_the_ulp_limit():
    assert failures(elementwise("x == -128 ? -127 : x", lambda x: x))


def test_a_reference_that_changes_its_arguments_harms_nothing():
    assert not failures(elementwise("-x", lambda x: np.negative(x, out=x)))


def test_an_example_of_an_attribute_is_tried():
    attrs = {"step": gpuops.Attr(int, 0, examples=[1])}
    found = failures(elementwise("x", lambda x, step: x + step, attrs=attrs))
    assert found
    assert all(case.endswith("step=1") for case in found)


@pytest.mark.parametrize("bug", [0, 1])
def test_every_output_of_an_operator_is_checked(bug):
    split = kernel(
        "const int* x, int* half, bool* odd, int n",
        "int i = blockIdx.x * 64 + threadIdx.x;"
        f"if (i < n) half[i] = x[i] >> 1, odd[i] = x[i] & {1 + bug};",
    )
    operator = gpuops.Operator(
        "halve",
        lambda x, *outputs: split((-(-x.size // 64),), (64,), (x, *outputs, np.int32(x.size))),
        lambda x: (x, gpuops.TensorSpec(x.shape, "bool")),
        inputs=["x"],
        dtypes=["int32"],
        reference=lambda x: (x >> 1, x % 2 == 1),
        tolerance=gpuops.Tolerance(),
    )
    messages = failures(operator).values()
    assert bool(messages) == bool(bug)
    assert all("The worst is out1" in each for each in messages)


@pytest.mark.parametrize(
    ("reference", "reason"),
    [
        (lambda x: np.zeros(7), "the reference gives the shape"),
        (lambda x: (x, x), "the reference gives 2 outputs"),
        (lambda x: x + 0.5, "result does not fit"),
    ],
)
def test_a_reference_that_disagrees_with_the_declaration_is_an_error(reference, reason):
    with pytest.raises(gpuops.GpuopsError, match=reason):
        failures(elementwise("x", reference))


@pytest.mark.parametrize("is_declared", [False, True])
def test_a_commutative_operator_must_agree_with_itself_even_within_its_limit(is_declared):
    fields = {"inputs": ["x", "y"], "dtypes": ["float32"], "commutative": is_declared}
    fields |= {"domain": gpuops.uniform(1, 2), "domain_only": True}
    found = failures(elementwise("fma(x, x, y * y)", lambda x, y: x * x + y * y, **fields))
    assert bool(found) == is_declared
    assert all("x and y swapped" in each and "commutative" in each for each in found.values())


@pytest.mark.parametrize("domain_only", [False, True])
def test_operands_are_swapped_unless_that_leaves_the_domain(domain_only):
    operator = elementwise(
        "y < 10 ? x + y : 0",
        np.add,
        inputs=["x", "y"],
        domain={"x": gpuops.uniform(20, 30), "y": gpuops.uniform(0, 9)},
        domain_only=domain_only,
    )
    found = failures(operator, only="x_uniform")
    assert bool(found) != domain_only
    assert all(
        each.startswith("The first run was right, but with x and y") for each in found.values()
    )


def with_memory(body, **fields):
    """`runs` counts a plan's launches, and `first` is the size that its operator first saw."""
    copy = kernel("const float* x, float* out, int n, int runs, int first", body)
    sizes = []

    def prepare(x, out):
        runs = itertools.count()
        sizes.append(x.size)
        arguments = (x, out, np.int32(x.size))
        return lambda: copy((1,), (1,), (*arguments, np.int32(next(runs)), np.int32(sizes[0])))

    return gpuops.Operator(
        "demo",
        prepare=prepare,
        shape_rule=lambda x: x,
        inputs=["x"],
        dtypes=["float32"],
        reference=lambda x: x,
        tolerance=gpuops.Tolerance(ulp=4),
        **fields,
    )


LOOP = "for (int i = 0; i < {}; ++i) out[i] = {};"
DRIFTS = LOOP.format("n", "runs ? nextafterf(x[i], 0) : x[i]")


@pytest.mark.parametrize(
    ("body", "words"),
    [
        (DRIFTS, ["on a second run", "differs from the first run's"]),
        (LOOP.format("n * !runs", "x[i]"), ["on a second run", "never written"]),
        (LOOP.format("first", "x[i]"), ["when reused on the shapes (3, 2, 16)", "out-of-bounds"]),
    ],
)
def test_a_second_run_and_a_second_shape_are_checked(body, words):
    (message,) = failures(with_memory(body), only="repeat").values()
    assert all(each in message for each in words), message


def test_an_operator_may_declare_that_its_bits_vary():
    assert not failures(with_memory(DRIFTS, deterministic=False), only="repeat")


def test_small_declared_shapes_still_meet_every_special_value():
    fields = {"dtypes": ["float32"], "kinks": [4.5], "shapes": [[(3,)]]}
    assert list(failures(elementwise("x == 4.5f ? 7 : x", lambda x: x, **fields), only="special"))
    body = LOOP.format("n", "x[i] == 4.5f ? 7 : x[i]")
    assert list(failures(with_memory(body, kinks=[4.5], shapes=[[(3,)]]), only="special"))
