"""Deep or wide call graphs run, or are refused with the limit."""

import numpy as np
import pytest

import gpuops
from tests.helpers import kernel, on_device


def chain(depth, calls=1, padding=""):
    """Each function calls the one before it so many times, and adds 1."""
    bodies = [f"{padding} return v + 1;"]
    bodies += [f"return {f'f{i}(' * calls}v{')' * calls} + 1;" for i in range(depth - 1)]
    functions = (
        f"__device__ __noinline__ float f{i}(float v) {{ {body} }} "
        for i, body in enumerate(bodies)
    )
    return kernel("float* x", f"*x = f{depth - 1}(*x);", "".join(functions))


def result(kernel):
    x = on_device(np.float32([0]), "cpu")
    kernel((1,), (1,), (x,))
    return x.get()[0]


def test_calls_nest_up_to_the_limit():
    assert result(chain(384)) == 384


def test_a_function_may_be_called_from_many_places():
    assert result(chain(6, calls=2)) == 63


@pytest.mark.parametrize(
    ("shape", "message"),
    [
        ((385,), "its calls nest 385 deep, and the limit is 384"),
        ((1200,), "its calls nest 1,200 deep, and the limit is 384"),
        ((40, 2), "at least 1,099,511,627,775 calls, and the limit is 10,000"),
        (
            (13, 2, 'asm volatile("membar.cta;");' * 1000),
            "PTX statements, and the limit is 4,000,000",
        ),
    ],
    ids=["deep", "deeper than Python's stack", "exponential", "large"],
)
def test_too_many_calls_are_refused_at_the_kernels_line(shape, message):
    with pytest.raises(gpuops.DeviceError, match=rf"{message}\n  at kernel.cu:2: \*x = f\d+"):
        result(chain(*shape))


def test_blocks_nest_to_any_depth():
    nested = "{" * 3000 + "ld.global.f32 %0, [start]; bra OUT;" + "}" * 3000
    text = nested + "add.f32 %0, %0, 10.0; OUT: add.f32 %0, %0, 1.0;"
    body = f'float v; asm volatile("{{ {text} }}" : "=f"(v)); *x = v;'
    assert result(kernel("float* x", body, "__device__ float start = 4;")) == 5


def test_initialisers_nest_deeply():
    table = f"__device__ float table{'[1]' * 100} = {'{' * 100}3{'}' * 100};"
    assert result(kernel("float* x", f"*x = (&table{'[0]' * 100})[int(*x)];", table)) == 3
