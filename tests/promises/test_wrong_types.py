"""An argument of the wrong type gets one of our errors, which names it."""

from functools import partial

import numpy as np
import pytest

import gpuops
from gpuops import Attr, InferenceCase, Tensor, TensorSpec, Tolerance
from tests.helpers import kernel

X = np.ones(3, np.float32)
ROW = {"inputs": ["float32:3"], "gives": ["float32:3"]}
DECLARATION = {
    "name": "mine",
    "inputs": ["x"],
    "dtypes": ["float32"],
    "reference": np.exp,
    "tolerance": Tolerance(),
}
OPERATOR = DECLARATION | {"launch": print, "shape_rule": print}
JOINT = gpuops.Joint("ones", lambda rng, shapes, dtypes: [X])

# A function, arguments that it accepts, and the parameters to spoil.
CALLS = [
    (gpuops.uniform, {"low": 0, "high": 1}, "low high"),
    (gpuops.normal, {}, "mean std"),
    (gpuops.log_uniform, {}, "low high signed"),
    (gpuops.booleans, {}, "probability"),
    (gpuops.Distribution, {"name": "a", "draw": print}, "name draw"),
    (gpuops.Joint, {"name": "a", "draw": print}, "name draw"),
    (gpuops.normal().sample, {"shape": (2,), "dtype": "f4"}, "shape dtype seed"),
    (JOINT.sample, {"shapes": [(3,)], "dtypes": ["f4"]}, "shapes dtypes seed"),
    (Tolerance, {}, "ulp rtol atol bound exempt mismatches signed_zero bitwise reason"),
    (Tolerance().describe, {"dtype": X.dtype}, "dtype"),
    (gpuops.Kernel, {"source": "", "name": "k"}, "source name filename"),
    (partial(kernel("", ""), args=()), {"grid": (1,), "block": (1,)}, "grid block shared_mem"),
    (Tensor, {"shape": 1, "dtype": "f4"}, "shape dtype device"),
    (
        gpuops.TensorMap,
        {"array": X, "box": (4,)},
        "array box swizzle fill element_strides shape strides",
    ),
    (gpuops.zeros, {"shape": 1, "dtype": "f4"}, "shape dtype"),
    (TensorSpec, {"shape": (1,), "dtype": "f4"}, "shape dtype format value"),
    (TensorSpec.parse, {"text": "float32:1"}, "text"),
    (Attr, {"type": int}, "type default minimum maximum above below check rule examples doc"),
    (Attr, {"type": np.dtype}, "choices"),
    (gpuops.Input, {"name": "x"}, "name dtypes domain kind"),
    (gpuops.NoGradient, {"reason": "none"}, "reason"),
    (
        gpuops.Operator,
        OPERATOR,
        "name launch shape_rule inputs dtypes reference tolerance attrs gradient domain "
        "domain_only examples shapes strided in_place commutative deterministic reference_in "
        "inputs_at many_outputs doc",
    ),
    (gpuops.Elementwise, DECLARATION | {"expression": "x"}, "expression preamble output raw_bits"),
    (lambda name: gpuops.create(name), {"name": "exp"}, "name"),
    (InferenceCase, ROW, "inputs attrs gives raises reason"),
    (
        gpuops.check_inference,
        {"operator": "exp", "table": [InferenceCase(**ROW)]},
        "operator table",
    ),
]


@pytest.mark.parametrize(
    ("function", "accepted", "names"), CALLS, ids=[names[:20] for *_, names in CALLS]
)
def test_each_parameter_refuses_what_makes_no_sense(function, accepted, names):
    function(**accepted)
    for name in names.split():
        for wrong in (object(), 1j, np.array(["?!", "!?"])):
            with pytest.raises(gpuops.GpuopsError):
                function(**accepted | {name: wrong})


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: gpuops.uniform(None, 1), "low must be a real number, not None"),
        (lambda: gpuops.normal(0, "1"), "std must be a real number, not '1'"),
        (lambda: Tolerance(bound=1e-3), "bound must be a function, not 0.001"),
        (lambda: Tolerance(bitwise="no"), "bitwise must be True or False, not 'no'"),
        (lambda: Tolerance().measure(X, [1]), "expected must be a NumPy array, not [1]"),
        (lambda: Attr(int, choices=3), "choices must be a list, not 3"),
        (lambda: gpuops.Operator(**OPERATOR, kinks=0), "kinks must be a list, not 0"),
        (lambda: gpuops.Operator(**OPERATOR, attrs=["a"]), "attrs must be a dict, not ['a']"),
        (lambda: kernel("", "")((1,), (1,), 1), "args must be a list, not 1"),
        (lambda: Tensor.from_cupy(X), "from_cupy takes a cupy.ndarray, not ndarray"),
        (lambda: gpuops.Kernel("", "k", None), "options must be a list, not None"),
        (lambda: gpuops.register(np.exp), "register takes an Operator"),
        (lambda: gpuops.check_gradient("exp", X), "takes what gpuops.create returns"),
        (lambda: Tensor(2, "f4").allocate().set([[1], [1, 2]]), "cannot be read as an array"),
    ],
    ids=lambda each: each if isinstance(each, str) else "",
)
def test_the_message_names_the_argument(call, message):
    with pytest.raises(gpuops.UsageError) as caught:
        call()
    assert message in str(caught.value)


@pytest.mark.parametrize("bound", [2, 2.0, np.float16(2), np.int8(2), np.array(2.0)], ids=repr)
def test_any_real_number_is_a_bound(bound):
    assert gpuops.uniform(0, bound).name == "uniform(0, 2)"
