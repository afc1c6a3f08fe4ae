"""`check` loses no fault, and says what it left unchecked."""

import contextlib
import re
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

import gpuops
from gpuops.emulator.targets import H100
from tests.checker.harness import check, kinds
from tests.jobs.running import PYTEST
from tests.promises.never_green.operators import KERNELS, in_a_thread, launcher, swallowing

ASSEMBLED = KERNELS.with_name("assembled.cu")
SMALL = {"max_elements": 600}


def negating(name, file=KERNELS):
    return ["check", file, "--kernel", name, "--reference", "numpy:negative"]


def test_a_fault_that_the_launcher_catches_still_fails():
    report = check(swallowing(launcher("past_the_end")), np.negative, **SMALL)
    assert kinds(report) == ["out-of-bounds"]
    assert kinds(check(swallowing(launcher("int_index")), np.negative)) == ["index-overflow"]


def test_a_refused_launch_ran_nothing_so_a_launcher_may_try_another():
    kernel, right = gpuops.Kernel.from_file(KERNELS, "right"), launcher("right")

    def launch(x, out):
        with contextlib.suppress(gpuops.KernelFault):
            kernel((1,), (256,), (x, out, np.int64(x.size)), shared_mem=1 << 20)
        right(x, out)

    assert kinds(check(launch, np.negative, **SMALL)) == []


@pytest.mark.parametrize(
    ("name", "found"), [("racy", ["race"]), ("int_index", ["index-overflow"]), ("right", [])]
)
def test_a_launch_from_a_helper_thread_is_sanitized_and_sampled(name, found):
    assert kinds(check(in_a_thread(launcher(name)), np.negative)) == found


def test_a_helper_thread_gets_guarded_scratch_space():
    def launch(x, out):
        launcher("past_the_end")(x, gpuops.empty(x.shape, x.dtype))

    assert "(scratch0)" in check(in_a_thread(launch), np.negative, **SMALL).failures[0].message


def test_checks_in_several_threads_keep_their_findings_apart():
    launchers = [in_a_thread(swallowing(launcher(each))) for each in ("racy", "right") * 2]
    with ThreadPoolExecutor(4) as pool:
        reports = pool.map(lambda each: check(each, np.negative), launchers)
    assert list(map(kinds, reports)) == [["race"], []] * 2


def test_only_cases_that_ran_are_counted_and_the_rest_get_a_warning():
    wrong, sizes = launcher("wrong_past_300"), []

    def launch(x, out):
        sizes.append(np.uint8(x.size))
        wrong(x, out)

    report = check(launch, np.negative)
    assert kinds(report) == ["not-run?"]
    assert report.warnings[0].message.startswith("Nothing past 255 elements ran.\n")
    assert report.cases == len(sizes) - 1  # the first launch only tries the launcher out
    assert kinds(check(launch, np.negative, max_elements=255)) == []


def test_huge_sizes_that_cannot_be_set_up_get_a_warning():
    def halving(x, out):
        out.set(x.get()[::2])

    report = check(halving, lambda x: x[::2])
    assert "the output's shape there cannot be told" in str(report)
    report = check(lambda x, out: out.set(x.get()), np.positive, ["int32"], domain=(1, 9))
    assert "a huge input is mostly zeros" in str(report)


def test_a_case_that_finds_no_room_gets_a_warning():
    def reference(x):
        return -x if x.size < 5000 else np.empty(1 << 60, np.uint8)

    report = check(launcher("right"), reference, max_elements=10_000)
    assert kinds(report) == ["not-run?"]
    assert "did not run: there is no room" in str(report)


@pytest.mark.parametrize("kilobytes", [16_000_000, 6_000_000])
def test_in_a_small_container_it_sanitizes_and_says_that_huge_sizes_did_not_run(command, kilobytes):
    result = command(*negating("int_index"), RLIMIT_AS=kilobytes << 10)
    assert result.returncode == 0
    assert re.search("WARNING not-run\n.*\n  The huge sizes .* no room", result.stdout)
    assert "FAILED race" in command(*negating("racy"), RLIMIT_AS=kilobytes << 10).stdout


def test_without_the_sanitizer_it_warns(monkeypatch):
    monkeypatch.setenv("GPUOPS_SANITIZER", "0")
    # The race is not seen as one, though another order shows its effect.
    assert kinds(check(launcher("racy"), np.negative, **SMALL)) == ["order", "not-sanitized?"]


@pytest.mark.parametrize(
    ("launch", "reference", "options"),
    [
        (launcher("logarithm"), np.sqrt, {"domain": (-2, -1)}),
        (lambda x, out: None, lambda x: x[:0], {}),
        (launcher("right"), lambda x: np.full(x.shape, np.inf), {"waive": "infinity"}),
        (lambda x, out: out.set(-x.get()), np.negative, {}),
    ],
    ids=["all NaN", "all empty", "all waived", "no launch"],
)
def test_it_warns_when_nothing_was_compared(launch, reference, options):
    assert kinds(check(launch, reference, **options, **SMALL)) == ["nothing-compared?"]


@pytest.mark.parametrize("flags", [[], ["-n1"], ["-n1", "--gpuops-json=run.json"]], ids=str)
def test_under_pytest_warnings_reach_the_terminal_and_the_reports(command, flags):
    Path("test_mine.py").write_text(
        """import numpy as np
from tests.promises.never_green.operators import in_a_thread, launcher

def test_loose(check_kernel):
    check_kernel(launcher("right"), np.negative, atol=100, max_elements=600)

def test_threaded(make_tensor):
    in_a_thread(launcher("racy"))(make_tensor(9, "float32", fill=1), make_tensor(9, "float32"))"""
    )
    job = ["--gpuops-junit=job.xml", "--gpuops-html=job.html"] * (len(flags) > 1)
    result = command(*PYTEST[3:], "-Werror", "--junitxml=own.xml", *flags, *job, module="pytest")
    assert "1 failed, 1 passed" in result.stdout
    assert "race in kernel 'racy'" in result.stdout
    assert "warning: test_mine.py::test_loose: check_kernel: loose-limit" in result.stdout
    for file in ["own.xml", *["run.json", "job.xml", "job.html"] * bool(job)]:
        assert "an output of zeros would pass" in Path(file).read_text()


def test_sys_exit_is_an_error(command):
    def late(x, out):
        launcher("right")(x, out) if x.size < 500 else sys.exit(0)

    assert kinds(check(late, np.negative, **SMALL)) == ["exception"]
    with pytest.raises(gpuops.UsageError, match="the launcher raised SystemExit"):
        check(lambda x, out: sys.exit(0), np.negative)
    Path("mine.py").write_text("import sys\ndef f(x): return -x if x.size < 500 else sys.exit()")
    result = command("check", KERNELS, "--kernel", "right", "--reference", "mine.py:f")
    assert result.returncode == 2
    assert "the reference raised SystemExit" in result.stderr


def test_findings_are_printed_although_they_cannot_be_saved(command):
    result = command(*negating("racy"), "--save", "found", RLIMIT_FSIZE=0)
    assert result.returncode == 1
    assert re.search("FAILED race.*WARNING not-saved\n  cannot write", result.stdout, re.DOTALL)
    assert not list(Path("found").iterdir())


@pytest.mark.parametrize(
    ("macro", "status", "words"),
    [
        ("CONSTANTS", 1, "does not compile:\nptxas error   : File uses too much global constant"),
        ("SCOPE", 1, "Duplicate definition of variable 't'"),
        ("BLACKWELL", 3, "tcgen05.fence, which needs a target past plain sm_90"),
    ],
)
def test_what_ptxas_refuses_is_a_compile_error(command, macro, status, words):
    result = command(*negating("negate", ASSEMBLED), f"-D{macro}")
    assert result.returncode == status
    assert words in result.stderr


def test_a_block_too_large_for_its_registers_is_a_launch_fault(command):
    result = command(*negating("negate", ASSEMBLED), "--threads=1024")
    assert result.returncode == 1
    most = re.search(r"FAILED launch\n.* registers .* can have (\d+) threads", result.stdout)[1]
    flags = [f"--threads={most}", "--max-elements=5000"]
    assert command(*negating("negate", ASSEMBLED), *flags).returncode == 0


def test_the_threads_that_registers_allow():
    registers = [64, 65, 72, 73, 96, 128, 129, 168, 169, 255]
    assert list(map(H100.max_threads, registers)) == [
        1024,
        896,
        896,
        768,
        640,
        512,
        384,
        384,
        256,
        256,
    ]


@pytest.mark.parametrize(("name", "status"), [("chatty", 0), ("endless", 1)])
def test_printf_fills_one_screen(command, name, status):
    result = command(*negating(name))
    assert (result.returncode, "FAILED endless" in result.stdout) == (status, bool(status))
    assert "leaves out the rest of what printf writes" in result.stdout
    assert result.stdout.count("\n") < 50


def test_a_plain_launch_prints_a_megabyte_at_most(capsys):
    x, out = (gpuops.Tensor(100_000, "float32").allocate() for _ in range(2))
    x.set(1)
    for _ in range(2):
        launcher("chatty")(x, out)
        assert abs(len(capsys.readouterr().out) - (1 << 20)) < 100
    assert (out.get() == -1).all()


def test_the_timeout_ends_an_endless_kernel(command, monkeypatch):
    monkeypatch.setenv("GPUOPS_LOOP_LIMIT", str(1 << 60))
    result = command(*negating("endless"), "--timeout=3")
    assert result.returncode == 1
    assert "FAILED timeout\n  It ran past the time limit of 3 s" in result.stdout


def test_the_timeout_keeps_the_findings_so_far(command):
    Path("mine.py").write_text(
        "import signal\ndef f(x):\n"
        "    if x.size > 5000: signal.raise_signal(signal.SIGALRM)\n    return -x"
    )
    result = command("check", KERNELS, "--kernel=racy", "--reference=mine.py:f", "--timeout=500")
    assert re.findall("FAILED (.*)", result.stdout) == ["race", "timeout"]


def test_the_timeout_ends_native_code_that_hears_no_signal(command):
    Path("mine.py").write_text(
        "import signal, time\nsignal.signal(signal.SIGALRM, signal.SIG_IGN)\ntime.sleep(500)"
    )
    result = command("check", KERNELS, "--reference=mine.py:f", "--timeout=0.5")
    assert result.returncode == 1
    assert re.match(r"Timeout .*mine.py", result.stderr, re.DOTALL)


def test_a_launcher_may_ask_for_a_length_at_huge_sizes_too():
    right, lengths = launcher("right"), []

    def launch(x, out):
        lengths.append(len(x))
        right(x, out)

    assert kinds(check(launch, np.negative)) == []
    assert max(lengths) > 1 << 32


def test_small_shapes_that_could_broadcast_to_a_vast_one():
    shapes = [[(65536, 1, 1), (65536, 1)]]
    with pytest.raises(gpuops.UsageError, match=r"broadcast to a result of \(65536, 65536, 1\)"):
        check(lambda x, y, out: None, np.add, ["float32"] * 2, shapes)
    right = launcher("right")
    report = check(lambda x, y, out: right(x, out), lambda x, y: -x, ["float32"] * 2, shapes)
    assert kinds(report) == []


WRONG_TYPES = [None, 1, -1.5, "x", b"x", [None], {1: 2}, object(), np.zeros(3), lambda: 0]
ARGUMENTS = "dtypes shapes output layouts inplace updates output_init deterministic max_elements"
ARGUMENTS += " domain waive ftz ulp rtol atol mismatches device seed tier save replay"


@pytest.mark.parametrize("name", ARGUMENTS.split())
def test_a_value_of_a_wrong_type_gets_our_own_error(name):
    right, refused = launcher("right"), 0
    for value in WRONG_TYPES:
        try:
            gpuops.check(right, np.negative, **{"shapes": [[(3,)]], name: value})
        except gpuops.GpuopsError:
            refused += 1
    assert refused >= 5
