"""`gpuops infer`."""

import sys

import pytest

import gpuops
from gpuops import Input
from gpuops.cli import main


@pytest.fixture
def infer(monkeypatch, capsys):
    def run(words):
        monkeypatch.setattr(sys, "argv", ["gpuops", "infer", *words.split()])
        with pytest.raises(SystemExit) as stop:
            main()
        return stop.value.code, *capsys.readouterr()

    return run


@pytest.mark.parametrize(
    ("words", "lines"),
    [
        ("add float32:-1,64 float32:8,1", "float32:8,64"),
        ("less int8:? int8:", "bool:?"),
        ("astype int8:3 dtype=bfloat16", "bfloat16:3"),
        ("cos_sim scale=3.3 float16:-1,7 float16:7", "float16:-1"),
        ("concat int8:2,3 int8:2,-1 int8:4,3", "int8:8,3"),
        ("split bool:2,9 sizes=2,-1 axis=-1", "bool:2,2\nbool:2,7"),
        ("split bool:4 sizes=4", "bool:4"),
        ("reshape float32:2,6 -1,4", "float32:3,4"),
        ("reshape float32:1 ()", "float32:"),
        ("reshape float32:2,6 int64:3", "float32:-1,-1,-1"),
        ("flip int8:2 axis=none", "int8:2"),
        ("pad float32:2,3 widths=[[1,1],[0,2]] value=-inf", "float32:4,5"),
        ("pad int8:3 widths=1,2 mode=edge", "int8:6"),
        (
            "reformat int8:1,5,8,8:NHWC src=NHWC dst=NCHW4",
            "int8:1,5,8,8:NCHW4 stored as int8:1,2,8,8,4",
        ),
    ],
)
def test_it_prints_a_line_for_each_output(infer, words, lines):
    assert infer(words) == (0, lines + "\n", "")


def test_a_list_ends_at_a_constants_numbers(infer, scratch_registry):
    gpuops.register(
        gpuops.Operator(
            "tally",
            print,
            lambda xs, w, bias: gpuops.TensorSpec((len(xs), *w.value, bias is not None), "int8"),
            inputs=[
                Input("xs", kind="list"),
                Input("w", kind="constant"),
                Input("bias", kind="optional"),
            ],
            dtypes=["int8"],
            reference=print,
            tolerance=gpuops.Tolerance(),
            shapes=[],
        )
    )
    assert infer("tally int8:1 int8:1 7,8") == (0, "int8:2,7,8,0\n", "")
    assert infer("tally int8:1 int8:1 7,8 int8:1") == (0, "int8:2,7,8,1\n", "")


@pytest.mark.parametrize(
    ("words", "reason"),
    [
        ("add float32:2 float32:3", "extents 2 and 3 differ"),
        ("add float32:2", "takes the inputs (x, y), but got 1"),
        ("reshape float32:2 2 2", "takes the inputs (x, shape), but got 3"),
        ("addd float32:2", "did you mean 'add'?"),
        ("exp float32", "not of the form float32:-1,64"),
        ("exp float33:2", "did you mean 'float32'?"),
        ("exp float32:2:NHCW", "unknown format"),
        ("flip int8:2 axs=0", "did you mean 'axis'?"),
        ("flip int8:2 axis=x", "must be int | list[int] | None, not 'x'"),
        ("flip int8:2 axis=0 axis=1", "given twice"),
        ("flip int8:2 --axis=0", "given as in axis=1"),
        ("reshape int8:2 two", "takes whole numbers"),
        ("pad int8:2 widths=" + "[" * 5000, "must be list[list[int]]"),
    ],
    ids=lambda text: text[:30],
)
def test_a_refusal_is_one_line(infer, words, reason):
    status, out, error = infer(words)
    assert (status, out, error.count("\n")) == (2, "", 1)
    assert reason in error
