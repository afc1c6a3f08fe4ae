"""For `--load`. Each `bad_` operator breaks one rule, and each `good_` one just keeps to it."""

import itertools

import numpy as np

import gpuops
from gpuops import Tolerance
from tests.promises.declaring import ONE_TO_TWO, declare, kernel, on_host, ulps_up, wrong_where

FLOAT32 = np.finfo(np.float32)

# Memory
declare("good_kernel", kernel("right"))
for name in ("writes_past_the_end", "reads_before_the_start", "clears_its_input", "skips_nans"):
    declare(f"bad_{name}", kernel(name))
declare("bad_skips_zeros", kernel("skips_zeros"), dtypes=["int32"])
declare("bad_assumes_alignment", kernel("assumes_alignment"))
declare("bad_ignores_strides", kernel("right"), strided=True)
declare("bad_in_place", kernel("writes_before_it_reads"), in_place=True)
declare("good_never_in_place", kernel("writes_before_it_reads"))


def doubles_then_halves(x, out):
    gpuops.ops.add(x, x, out=x)
    gpuops.ops.multiply(x, 0.5, out=out)


def clears_then_reads(x, out):
    kernel("clears_its_input")(x, out)
    x.get()


declare("bad_uses_its_input_as_scratch", doubles_then_halves, **ONE_TO_TWO)
declare("bad_reads_its_changed_input", clears_then_reads, **ONE_TO_TWO)

# Data
declare("bad_at_nan", wrong_where(np.isnan))
declare("bad_at_infinity", on_host(lambda x: np.clip(x, -FLOAT32.max, FLOAT32.max)))
declare("bad_at_subnormals", wrong_where(lambda x: (x != 0) & (abs(x) < FLOAT32.tiny)))
declare("bad_at_one_magnitude", wrong_where(lambda x: (x > 1e15) & (x < 1e25)))
declare("bad_at_minus_zero", on_host(lambda x: x + 0))
declare("bad_at_the_lowest", wrong_where(lambda x: x == -(2**31)), dtypes=["int32"])
declare("bad_beside_a_kink", wrong_where(lambda x: x == np.float32(4.5 + 2**-21)), kinks=[4.5])
declare(
    "bad_in_its_second_domain",
    wrong_where(lambda x: x > 100),
    domain=[gpuops.uniform(1, 2), gpuops.uniform(101, 102)],
    domain_only=True,
)
declare("good_in_its_domain", wrong_where(lambda x: ~((x >= 1) & (x <= 2))), **ONE_TO_TWO)
declare(
    "bad_in_its_last_dtype",
    wrong_where(lambda x: x.dtype == np.int16),
    dtypes=["int32", "int16"],
    **ONE_TO_TWO,
)
declare(
    "bad_for_an_example",
    on_host(lambda x, step: x),
    reference=lambda x, step: x + step,
    attrs={"step": gpuops.Attr(int, 0, examples=[3])},
    **ONE_TO_TWO,
)


def copy_and_botch(x, first, second):
    first.set(x.get())
    second.set(-x.get())


declare(
    "bad_second_output",
    copy_and_botch,
    shape_rule=lambda x: (x, x),
    reference=lambda x: (x, x),
    **ONE_TO_TWO,
)

# Two inputs
PAIR = {"inputs": ["x", "y"], "shapes": [[(5, 35)] * 2], "reference": np.add}
APART = {"domain": {"x": gpuops.uniform(20, 30), "y": gpuops.uniform(1, 9)}}
NEEDS_A_SMALL_Y = on_host(lambda x, y: np.where(y < 10, x + y, 0))
declare("bad_when_swapped", NEEDS_A_SMALL_Y, **PAIR, **APART)
declare("good_never_swapped", NEEDS_A_SMALL_Y, domain_only=True, **PAIR, **APART)
declare(
    "bad_for_one_pair_of_specials",
    on_host(lambda x, y: np.where((x == np.inf) & (y == -np.inf), 0, x + y)),
    **PAIR,
)
LOPSIDED = on_host(lambda x, y: np.where(x < y, np.nextafter(x + y, 9), x + y))
for name, claim in (("bad_not_commutative", True), ("good_not_commutative", False)):
    declare(name, LOPSIDED, commutative=claim, tolerance=Tolerance(ulp=1), **PAIR, **ONE_TO_TWO)


# Reuse
def in_turn(*launchers):
    """For `prepare`: each run of a plan takes the next launcher."""

    def prepare(x, out):
        turns = itertools.cycle(launchers)
        return lambda: next(turns)(x, out)

    return prepare


def copy_only_matrices(x, out):
    ulps_up(0 if x.ndim == 2 else 1)(x, out)


DRIFTS = {"prepare": in_turn(ulps_up(0), ulps_up(1)), "tolerance": Tolerance(ulp=1), **ONE_TO_TWO}
declare("bad_drifts", **DRIFTS)
declare("good_drifts", deterministic=False, **DRIFTS)
declare("bad_runs_once", prepare=in_turn(ulps_up(0), lambda x, out: None), **ONE_TO_TWO)
declare(
    "bad_on_its_next_shape",
    copy_only_matrices,
    shapes=lambda shape: [[shape]] * (shape in [(5, 35), (3, 2, 16)]),
    **ONE_TO_TWO,
)

# Limits
for name, launch, passes, fails in [
    ("ulp", ulps_up(3), Tolerance(ulp=3), Tolerance(ulp=2)),
    ("rtol", on_host(lambda x: x * 1.01), Tolerance(rtol=0.011), Tolerance(rtol=0.009)),
    ("atol", on_host(lambda x: x + 0.01), Tolerance(atol=0.011), Tolerance(atol=0.009)),
    (
        "bound",
        on_host(lambda x: x * 1.01),
        Tolerance(bound=lambda dtype, x: x * 0.011),
        Tolerance(bound=lambda dtype, x: x * 0.009),
    ),
    (
        "exempt",
        wrong_where(lambda x: x > 1.5),
        Tolerance(exempt=lambda dtype, x: x > 1.5),
        Tolerance(exempt=lambda dtype, x: x > 1.7),
    ),
    (
        "mismatches",
        wrong_where(lambda x: np.arange(175).reshape(5, 35) < 10),
        Tolerance(mismatches=0.06),
        Tolerance(mismatches=0.04),
    ),
]:
    declare(f"good_{name}", launch, tolerance=passes, **ONE_TO_TWO)
    declare(f"bad_{name}", launch, tolerance=fails, **ONE_TO_TWO)

for name, tolerance in [
    ("exempt", Tolerance(exempt=lambda dtype, x: x > 0)),
    ("mismatches", Tolerance(mismatches=0.5)),
]:
    declare(f"bad_unwritten_{name}", kernel("skips_the_first"), tolerance=tolerance, **ONE_TO_TWO)

declare("good_either_zero", on_host(lambda x: x + 0), tolerance=Tolerance(signed_zero=False))
ONE_NAN = on_host(lambda x: np.where(np.isnan(x), np.float32(np.nan), x))
declare("good_any_nan", ONE_NAN)
declare("bad_nan_payload", ONE_NAN, tolerance=Tolerance(bitwise=True))
declare(
    "bad_integer_within_ulps",
    on_host(lambda x: x + 1),
    dtypes=["int32"],
    tolerance=Tolerance(ulp=4, rtol=2),
    **ONE_TO_TWO,
)
declare(
    "bad_tiny_results",
    on_host(lambda x: 0 * x),
    tolerance=Tolerance(ulp=4),
    domain=gpuops.uniform(1e-30, 2e-30),
    domain_only=True,
)
declare(
    "bad_in_its_own_precision",
    on_host(lambda x: (x + 1000) - 1000),
    reference=lambda x: (x + 1000) - 1000,
    **ONE_TO_TWO,
)


# Gradients
def product(name, for_y, **fields):
    declare(
        name,
        on_host(np.multiply),
        inputs=["x", "y"],
        shapes=[[(2, 3)] * 2],
        reference=np.multiply,
        gradient={"x": on_host(lambda x, y, dout: y * dout), "y": for_y},
        **ONE_TO_TWO | fields,
    )


product("good_gradient", on_host(lambda x, y, dout: x * dout))
product("bad_gradient", on_host(lambda x, y, dout: x * dout * (1 + 3e-5)))
product("bad_gradient_without_dout", on_host(lambda x, y, dout: x))
product("bad_gradient_unwritten", lambda x, y, dout, dy: None)
product(
    "bad_gradient_in_its_second_domain",
    on_host(lambda x, y, dout: abs(x) * dout),
    domain=[gpuops.uniform(1, 2), gpuops.uniform(-2, -1)],
)


# No result at all
def refuse(*tensors):
    raise KeyError("not today")


declare("bad_launcher", refuse, **ONE_TO_TWO)
declare("bad_reference", ulps_up(0), reference=refuse, **ONE_TO_TWO)
UNCOMPILED = gpuops.Kernel("__global__ void k() { nonsense; }", "k")
declare("bad_source", lambda x, out: UNCOMPILED((1,), (1,), ()), **ONE_TO_TWO)
