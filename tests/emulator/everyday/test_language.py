import numpy as np
import pytest

import gpuops
from tests.emulator.everyday.running import KERNELS, blank, integers, normal, runner
from tests.helpers import on_device

run = runner("language.cu")


@pytest.mark.parametrize(
    ("name", "dtype", "factor"),
    [("maths::scale<float, 4>", "f4", 4), ("maths::scale<short,-3>", "i2", -3)],
)
def test_a_templates_instance_runs(name, dtype, factor):
    x, out = run(name, 1, 8, integers(8, dtype=dtype), blank(8, dtype=dtype))
    assert (out == factor * x).all()


def test_dynamic_shared_memory_holds_two_arrays():
    x, y, out = run("rotate", 1, 40, normal(40), integers(40), blank(40), shared_mem=320)
    assert (out == np.roll(x + y.astype("f4"), -1)).all()


def test_constant_and_device_data_have_their_values_and_keep_changes():
    weigh, out = gpuops.Kernel.from_file(KERNELS / "language.cu", "weigh"), on_device(blank(3))
    for launches in (10, 11):
        weigh((1,), (3,), (out,))
        assert out.get().tolist() == [0.5 * launches, -2 * launches, 8 * launches]


@pytest.mark.parametrize(("grid", "block"), [((3, 2, 1), (5, 7, 1)), ((2, 3, 4), (4, 3, 5))])
def test_launches_have_up_to_three_dimensions(grid, block):
    shape = np.multiply(grid, block)[::-1]
    z, y, x = np.indices(shape)
    (out,) = run("coordinates", grid, block, blank(*shape, dtype="i4"))
    assert (out == 10000 * z + 100 * y + x).all()


def test_structs_pass_by_value_into_kernels_and_through_calls():
    layout = np.dtype([("degree", "i2"), ("coefficients", "f8", 4)], align=True)
    (out,) = run("evaluate", 1, 5, np.array((2, [1, -2, 3, 99]), layout), blank(5, 2, dtype="f8"))
    assert (out == np.polyval([3, -2, 1], np.arange(5)[:, None] * [1, -1])).all()


def test_a_switch_takes_each_case():
    _, out = run("choose", 1, 10, np.full(10, -11, "i4"), blank(10, dtype="i4"))
    assert out.tolist() == [-10, 121, 11, -3, 4, 11, -44, 111, -11, 7]


def test_function_pointers_and_virtual_calls_reach_their_targets():
    _, out = run("dispatch", 1, 4, np.int32([0, 0, 1, 1]), blank(4))
    assert out.tolist() == [1606, 806, 1609, 809]


def test_a_call_through_a_null_pointer_is_a_fault():
    with pytest.raises(gpuops.KernelFault, match=r"(?s)pointer to no function.*formulas\[which"):
        run("dispatch", 1, 1, np.int32([2]), blank(1), device="cpu")


def test_printf_takes_the_usual_formats(capsys):
    run("report", 1, 1, np.float32([1.5, np.inf]), device="cpu")
    assert capsys.readouterr().out.splitlines() == [
        "plain 100%",
        "-1     2|ff  |-1099511627776 -3 z text|te|    ab",
        "1.500000 1.50e+00 1e-10 -002.500 inf 8 010",
    ]


def test_every_thread_prints(capsys):
    run("count_off", 2, 3, blank(1), device="cpu")
    expected = [f"thread {thread} of block {block}" for block in range(2) for thread in range(3)]
    assert capsys.readouterr().out.splitlines() == expected


def test_the_sanitizers_replays_print_nothing(capsys):
    run("print_once", 1, 1, np.int32([0]), device="cpu")
    assert capsys.readouterr().out == "once\n"


def test_printing_a_string_with_no_end_is_a_fault(capsys):
    text = np.frombuffer("né\0".encode(), np.uint8)
    run("print_text", 1, 1, text, device="cpu")
    assert capsys.readouterr().out == "né\n"
    with pytest.raises(gpuops.KernelFault, match="printf of a bad string"):
        run("print_text", 1, 1, text[:-1], device="cpu")


@pytest.mark.parametrize("error", [KeyboardInterrupt, BrokenPipeError])
def test_what_interrupts_printf_reaches_the_caller(monkeypatch, error):
    class Closed:
        def write(self, text):
            raise error

    with monkeypatch.context() as patch:
        patch.setattr("sys.stdout", Closed())
        with pytest.raises(error):
            run("count_off", 1, 1, blank(1), device="cpu")


def test_assert_stops_only_a_thread_that_fails_it_and_not_under_ndebug():
    assert run("checked_root", 1, 2, np.float32([4, 9]), blank(2))[1].tolist() == [2, 3]
    arguments = "checked_root", 1, 2, np.float32([4, -1]), blank(2)
    with pytest.raises(gpuops.KernelFault, match=r"(?s)assertion.*\(1, 0, 0\).*assert\(x"):
        run(*arguments, device="cpu")
    assert np.isnan(runner("language.cu", ["-DNDEBUG"])(*arguments)[1][1])
