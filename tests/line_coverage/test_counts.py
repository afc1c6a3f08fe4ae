"""What counts as reached, in optimised code."""

import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest

import gpuops
from gpuops.emulator import launch
from gpuops.emulator.line_coverage.lcov import writing_lcov
from gpuops.emulator.options import sanitizing
from tests.helpers import on_device
from tests.line_coverage.tracefile import read_lcov

PATHS = Path(__file__).with_name("paths.cu")


def run(name, *arguments, grid=1, block=1):
    given = [on_device(x, "cpu") if isinstance(x, np.ndarray) else x for x in arguments]
    gpuops.Kernel.from_file(PATHS, name)((grid,), (block,), tuple(given))
    return given


@pytest.fixture(scope="module")
def tracefile(tmp_path_factory):
    path, x = tmp_path_factory.mktemp("lcov") / "lcov.info", np.arange(20, dtype=np.float32)
    with writing_lcov(path, "cpu", print), sanitizing():
        run("floats", x, x, np.int32(20), block=32)
        run("integers", np.arange(10, dtype=np.int32), x, np.int32(10), block=32)
        run("hoists", x, x, np.int32(5), np.float32(2))
        run("discards", gpuops.Tensor((1,), np.float32, device="cpu").allocate(), x)
        with pytest.raises(gpuops.KernelFault):
            run("faults", x, np.int32(20))
    return path


@pytest.fixture(scope="module")
def paths(tracefile):
    return read_lcov(tracefile)["paths.cu"]


@pytest.mark.parametrize(
    ("line", "count"),
    [
        pytest.param("const int i", 64, id="summed over instances"),
        pytest.param("float v = x[i]", 30, id="after a return"),
        pytest.param("v * 3 + 1", 0, id="the arm that a select never chose"),
        pytest.param("v - 2", 30, id="the arm that it chose"),
        pytest.param("v = 7", None, id="an arm with no code"),
        pytest.param("// Each way", None, id="a comment"),
        pytest.param("v = far(v)", 0, id="a call"),
        pytest.param("sinf(v)", 0, id="its callee"),
        pytest.param("squashed(v)", 30, id="an inlined call"),
        pytest.param("atomicAdd", 30, id="a library's function"),
        pytest.param("x[j] > 1000", 5, id="in a loop"),
        pytest.param("scale * scale", 0, id="hoisted from a branch in a loop"),
        pytest.param("scale * 9", 1, id="before the condition that ignores it"),
        pytest.param("y[n] = 12", 1, id="a fault"),
        pytest.param("y[1] = 13", 0, id="after a fault"),
        pytest.param("sink = 21", 0, id="reached only by poison"),
        pytest.param("*y = 22", 1, id="replayed"),
        pytest.param("*y = 31", 0, id="never launched"),
        pytest.param("LCOV_EXCL_LINE", None, id="excluded"),
        pytest.param("y[n] = 2", None, id="in an excluded range"),
    ],
)
def test_a_lines_count(paths, line, count):
    assert paths.count(line) == count


@pytest.mark.parametrize(
    ("line", "counts"),
    [
        pytest.param("LEAVE_IF(i", [30, 34], id="in a macro"),
        pytest.param("if (v < 0)", [0, 10, 0, 20], id="on integers and on floats"),
        pytest.param("n == 12345", [0, 30], id="a select"),
        pytest.param("n == 99", [0, 30], id="a jump"),
        pytest.param("0.25f", [15, 15], id="on a statement's second line"),
        pytest.param("squashed(v)", [], id="inside fmodf"),
        pytest.param("LCOV_EXCL_BR_LINE", [], id="excluded"),
    ],
)
def test_a_lines_branches(paths, line, counts):
    assert sorted(paths.branches(line)) == sorted(counts)


def test_the_first_of_a_pair_is_where_the_comparison_holds(paths):
    assert paths.branches("n == 12345") == paths.branches("n == 99") == [0, 30]


def test_functions(paths):
    launched = {"floats": 32, "integers": 32, "hoists": 1, "faults": 1, "discards": 1}
    assert paths.functions == {**launched, "far": 0, "idle": 0}


def test_a_header_is_listed_and_nvidias_are_not(tracefile):
    files = read_lcov(tracefile)
    assert set(files) == {"paths.cu", "paths.cuh"}
    assert files["paths.cuh"].unreached == ["return logf(v);"]


@pytest.mark.skipif(not shutil.which("genhtml"), reason="needs lcov")
def test_genhtml_takes_it(tracefile, tmp_path):
    command = ["genhtml", "--branch-coverage", "-o", tmp_path, tracefile]
    result = subprocess.run(command, capture_output=True, text=True, timeout=60, check=True)
    assert "warning" not in result.stderr.lower()
    assert "(5 of 7 functions)" in result.stdout


def test_counts_and_results_are_exact_over_several_cores(tmp_path, monkeypatch):
    monkeypatch.setattr(launch, "core_count", lambda: 3)
    monkeypatch.setattr(launch, "_BYTES_TO_SPREAD", 1)
    x = np.linspace(-1, 3, 1 << 14, dtype=np.float32)
    arguments = "floats", x, x, np.int32(x.size)
    with writing_lcov(tmp_path / "lcov.info", "cpu", print):
        counted = run(*arguments, grid=64, block=256)[1].get()
    assert read_lcov(tmp_path / "lcov.info")["paths.cu"].count("v * 3 + 1") == (x < 0).sum()
    np.testing.assert_array_equal(counted, run(*arguments, grid=64, block=256)[1].get())


PTX = Path(__file__).with_name("predicated.ptx").read_text()


def launch_ptx(text, path):
    said = []
    with writing_lcov(path, "cpu", said.append):
        gpuops.Kernel.from_ptx(text)((1,), (1,), (on_device(np.zeros(1, np.uint32), "cpu"),))
    return said


def test_a_predicated_instruction_counts_when_it_acts(tmp_path):
    launch_ptx(PTX, tmp_path / "lcov.info")
    record = read_lcov(tmp_path / "lcov.info")["kernel.ptx"]
    assert record.path.is_relative_to(tmp_path / "lcov.info.sources")
    assert record.unreached == ["@%p st.global.u32 [%y], 1;"]
    assert record.branches("@%p st") == record.branches("@!%p st") == [0, 1]


def test_code_above_its_branch_and_code_of_no_line_reach_nothing(tmp_path):
    (tmp_path / "k.cu").write_text("start\nif (never)\nhoisted\nstore\nend")
    body = """.loc 1 1 1
        ld.param.u64 %y, [y]; mov.u32 %lane, %tid.x;
        .loc 1 3 1
        .reg .b32 %next; add.u32 %next, %lane, 1;
        .loc 1 2 1
        setp.ne.u64 %p, %y, 0; @%p bra SKIP;
        .loc 1 4 1
        st.global.u32 [%y], %next;
    SKIP:
        .loc 1 0 1
        st.global.u32 [%y], 0;
        .loc 1 5 1
        ret; }"""
    text = f'{PTX.partition("// LOC")[0]}{body}\n.file 1 "{tmp_path}/k.cu"\n'
    launch_ptx(text, tmp_path / "lcov.info")
    assert read_lcov(tmp_path / "lcov.info")["k.cu"].lines == {1: 1, 2: 1, 3: 0, 4: 0, 5: 1}


def test_a_kernel_whose_source_is_missing_is_named(tmp_path):
    text = PTX.replace("// LOC", ".loc 1 3 1") + f'.file 1 "{tmp_path}/elsewhere.cu"\n'
    assert "no source was found for k" in launch_ptx(text, tmp_path / "lcov.info")[0]
    assert not read_lcov(tmp_path / "lcov.info")
