"""`check` gives approximate instructions the error that NVIDIA documents."""

import numpy as np
import pytest
from scipy import special

from gpuops.emulator.native.abi import Moves
from gpuops.emulator.options import launching
from tests.checker.harness import check, flat, kinds, serial_rows
from tests.helpers import kernel, on_device

SMALL = {"layouts": "aligned", "max_elements": 5000}


def check_flat(expression, reference, inputs="x", options=(), **arguments):
    signature = ", ".join(f"{name}: f32[N]" for name in inputs) + " -> f32[N]"
    launch = flat(expression, inputs, options=options)
    return check(launch, reference, signature=signature, **SMALL, **arguments)


def warning(report):
    return next((found for found in report.warnings if found.kind == "approximate"), None)


def in_ulps(count):
    return lambda y: count * np.spacing(np.nextafter(np.abs(y), 0))


@pytest.mark.parametrize(
    ("instruction", "low", "high", "bound"),
    [
        ("sin.approx.f32", 2.5, 6, lambda y: 2**-20.5),
        ("cos.approx.ftz.f32", -310, -7, lambda y: 2**-14.7),
        ("lg2.approx.f32", 0.9, 1.1, lambda y: 2**-22),
        ("lg2.approx.f32", 3, 1000, lambda y: 2**-22 * y),
        ("ex2.approx.f32", -20, 20, in_ulps(2)),
        ("rcp.approx.f32", -20, 20, in_ulps(1)),
        ("sqrt.approx.f32", 0.1, 20, lambda y: 2**-23 * y),
        ("rsqrt.approx.f32", 0.1, 20, lambda y: 2**-22.9 * y),
        ("tanh.approx.f32", 0.01, 2, lambda y: 2**-11 * y),
        ("tanh.approx.f16x2", 0.01, 0.1, lambda y: 2**-10.987),
        ("ex2.approx.f16", -3, 3, lambda y: 2**-9.9 * y),
        ("ex2.approx.ftz.bf16x2", -3, 3, lambda y: 2**-7 * y),
        ("rcp.approx.ftz.f64", 1, 20, in_ulps(2**32)),
        ("rsqrt.approx.f64", 1, 20, in_ulps(1)),
    ],
)
def test_a_result_moves_both_ways_by_its_bound(instruction, low, high, bound):
    name = instruction.rpartition(".")[2]
    type, letter = {"f16": ("short", "h"), "f32": ("float", "f"), "f64": ("double", "d")}.get(
        name, ("int", "r")
    )
    dtype = {"f16": "float16", "bf1": "bfloat16", "f32": "float32", "f64": "float64"}[name[:3]]
    body = f'{type}& v = (({type}*)x)[threadIdx.x]; asm("{instruction} %0, %0;" : "+{letter}"(v));'
    apply, threads = kernel("void* x", body), 256 // (1 + name.endswith("x2"))

    def run(moves):
        x = on_device(np.linspace(low, high, 256).astype(dtype), "cpu")
        with launching(moves=moves):
            apply((1,), (threads,), (x,))
        return x.get()

    plain = run(None)
    one_way, other_way = (
        run(Moves(is_mirrored=is_mirrored)).astype("f8") - plain.astype("f8")
        for is_mirrored in (0, 1)
    )
    half_a_gap = np.abs(np.spacing(plain).astype("f8")) / 2
    for move in (one_way, other_way):
        miss = np.abs(np.abs(move) - np.asarray(bound(plain), "f8"))
        assert ((miss <= 2 * half_a_gap) | (np.abs(plain.astype("f8") + move) == 1)).all()
    assert (one_way * other_way < 0).mean() > 0.95
    assert 0.25 < (one_way > 0).mean() < 0.75


def test_the_fast_logarithm_is_warned_of_near_one_with_its_line_and_replays(tmp_path):
    report = check_flat("__logf(x)", np.log, save=tmp_path)
    assert kinds(report) == ["approximate?"]
    assert str(report).count("\n") == 2
    found = warning(report)
    assert "lg2.approx.f32 at kernel.cu:5 (`out[i] = " in found.message
    assert "2^-22 absolute in (0.5, 2)" in found.message
    assert found.message.endswith('Use logf, without fast math, or declare waive="approximate".')
    again = check_flat("__logf(x)", np.log, replay=found.saved)
    assert (again.cases, warning(again).message) == (1, found.message)


@pytest.mark.parametrize(
    "arguments", [{"waive": "approximate"}, {"where": "4 <= x <= 1000"}, {"atol": 1e-6, "ulp": 4}]
)
def test_it_can_be_declared(arguments):
    assert kinds(check_flat("__logf(x)", np.log, **arguments)) == []


def test_it_only_warns_without_a_signature_too():
    report = check(flat("__logf(x)"), np.log, **SMALL)
    assert kinds(report) == ["approximate?"]


def test_an_angle_past_the_documented_range_is_noticed_whatever_the_tolerance():
    assert "no documented bound past 100 pi" in str(check_flat("__sinf(x)", np.sin, atol=0.01))
    assert kinds(check_flat("__sinf(x)", np.sin, atol=1e-4, where="-314 <= x <= 314")) == []


def test_an_angle_whose_fast_result_is_thrown_away_is_no_matter():
    choice = '[&] { float fast; asm volatile("sin.approx.f32 %0, %1;" : "=f"(fast) : "f"(x));'
    choice += "return fabsf(x) < 3 ? fast : sinf(x); }()"
    assert kinds(check_flat(choice, np.sin, atol=1e-5)) == []


def test_the_line_that_matters_is_named_among_several():
    expression = "__logf(x + 8)\n* __cosf(x)\n* __expf(-x / 8)"
    report = check_flat(
        expression, lambda x: np.log(x + 8) * np.cos(x) * np.exp(-x / 8), where="0 <= x <= 3"
    )
    assert "cos.approx.f32 at kernel.cu:6" in warning(report).message


def test_a_quotient_that_is_cut_to_an_index_may_fall_short():
    def run(quotient):
        launch = flat(f"(int){quotient}(x, 7.0f + y)", "xy", "int")
        signature, where = "x: i32[N], y: i32[N] -> i32[N]", "0 <= x < 1000, 0 <= y < 9"
        return check(launch, lambda x, y: x // (7 + y), signature=signature, where=where, **SMALL)

    assert "Use __fdiv_rn" in warning(run("__fdividef")).message
    assert kinds(run("__fdiv_rn")) == []


@pytest.mark.parametrize(
    ("expression", "reference", "arguments"),
    [
        ("expf(x)", np.exp, {"ulp": 2}),  # which is NVIDIA's bound for the whole function
        ("tanhf(x)", np.tanh, {"ulp": 2}),
        ("erff(x)", special.erf, {}),
        ("cbrtf(x)", np.cbrt, {}),
        ("powf(x, y)", np.power, {"inputs": "xy"}),
        ("expf(x) - 1", np.expm1, {}),  # it cancels, which is not the instruction's doing
        ("x * __fdividef(1, 1 + __expf(-x))", lambda x: x * special.expit(x), {}),
    ],
)
def test_cudas_own_functions_and_honest_uses_stay_clean(expression, reference, arguments):
    report = check_flat(expression, reference, **arguments)
    assert report.ok, report
    assert not warning(report)


def test_fast_math_in_a_log_softmax_stays_clean():
    launch = serial_rows(
        """float top = -INFINITY, sum = 0;
        for (int c = 0; c < cols; ++c) top = fmaxf(top, row[c]);
        for (int c = 0; c < cols; ++c) sum += __expf(row[c] - top);
        for (int c = 0; c < cols; ++c) out[r * cols + c] = row[c] - top - __logf(sum);"""
    )
    sizes = {"signature": "x: f32[R, C] -> f32[R, C]", "where": "R == 3, C in (2, 33)"}
    report = check(launch, lambda x: special.log_softmax(x, -1), **sizes, **SMALL)
    assert report.ok, report
    assert not warning(report)


def test_a_kernel_without_such_instructions_is_launched_no_more_often():
    def launches(expression, **arguments):
        calls, launch = [], flat(expression)
        check(lambda x, out: calls.append(launch(x, out)), np.exp, **SMALL, **arguments)
        return len(calls)

    plain = launches("(float)exp((double)x)")
    assert plain == launches("expf(x)", waive="approximate") < launches("expf(x)") < 2 * plain
