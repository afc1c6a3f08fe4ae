"""Each flag of `gpuops check` changes the verdict. The command runs in this process, for speed."""

import pkgutil
import re
import sys
import tomllib

import pytest

from tests.conftest import ROOT
from tests.promises.running import GPUOPS, HERE, run

SCRIPT = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["scripts"]["gpuops"]
SMALL = "--max-elements=40"
NEAR_1000 = f"flags.cu is_100_ulp_high {SMALL} --domain=1000,1001"  # where 100 ULP are 0.0061


@pytest.fixture
def check(monkeypatch, capsys, tmp_path):
    """Takes a file, a kernel that should copy its input, and flags. Gives status and output."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))

    def check(words):
        file, kernel, *flags = words.split()
        command = ["check", str(HERE / file), "--kernel", kernel, "--reference=numpy:positive"]
        monkeypatch.setattr(sys, "argv", ["gpuops", *command, "--device=cpu", *flags])
        with pytest.raises(SystemExit) as stop:
            pkgutil.resolve_name(SCRIPT)()
        return stop.value.code, "".join(capsys.readouterr())

    return check


def failures(output):
    return re.findall(r"^FAILED (\S+)", output, re.MULTILINE)


# The words for both runs; those that make it fail, with the finding; and those that make it pass.
FLAGS = {
    "inplace": (f"copies.cu writes_before_it_reads {SMALL}", "--inplace", "in-place", ""),
    "aligned": (f"copies.cu assumes_alignment {SMALL}", "", "misaligned", "--aligned"),
    "output-init": (
        f"flags.cu accumulates_from_five {SMALL}",
        "--output-init=4",
        "wrong-value",
        "--output-init=5",
    ),
    "threads": (f"flags.cu needs_64_threads {SMALL}", "", "fault", "--threads=64"),
    "max-elements": ("flags.cu stops_at_30", "--max-elements=31", "unwritten", "--max-elements=30"),
    "deterministic": (
        f"flags.cu drifts {SMALL} --domain=1,2 --reference=numpy:square",
        "",
        "nondeterministic",
        "--no-deterministic",
    ),
    "waive": (
        f"flags.cu zeroes_what_is_not_finite {SMALL} --waive=nan",
        "",
        "infinity",
        "--waive=infinity",
    ),
    "ulp": (NEAR_1000, "--ulp=99", "accuracy", "--ulp=100"),
    "rtol": (NEAR_1000, "--rtol=5e-6", "accuracy", "--rtol=7e-6"),
    "atol": (NEAR_1000, "--atol=5e-3", "accuracy", "--atol=7e-3"),
    "mismatches": (f"flags.cu botches_the_third {SMALL}", "", "wrong-value", "--mismatches=0.01"),
}


@pytest.mark.parametrize(("common", "failing", "kind", "passing"), FLAGS.values(), ids=FLAGS)
def test_a_flag_decides_the_verdict(common, failing, kind, passing, check):
    status, output = check(f"{common} {failing}")
    assert (status, failures(output)) == (1, [kind]), output
    status, output = check(f"{common} {passing}")
    assert status == 0, output


def test_options_and_macros_reach_the_compiler_and_an_edited_header_is_not_stale(check, tmp_path):
    (tmp_path / "include").mkdir()
    source = tmp_path / "shifted.cu"
    source.write_text((HERE / "shifted.cu").read_text())
    words = f"{source} shifted {SMALL} --option=-I{tmp_path / 'include'} -DBACK=3"
    for step, status in [(3, 0), (4, 1)]:
        (tmp_path / "include" / "step.cuh").write_text(f"#define STEP {step}")
        assert check(words)[0] == status


def test_the_seed_chooses_the_data_and_is_printed(check, tmp_path):
    (tmp_path / "logging_copy.py").write_text(
        "def copy(x):\n    with open('seen', 'ab') as log:\n        log.write(x.tobytes())\n"
        "    return x"
    )

    def data(seed):
        _, output = check(f"flags.cu copies {SMALL} --reference=logging_copy.py:copy --seed={seed}")
        seen = (tmp_path / "seen").read_bytes()
        (tmp_path / "seen").unlink()
        return seen, int(re.search(r"seed (\d+)", output)[1])

    drawn, seed = data("random")
    assert data(seed) == (drawn, seed)
    assert data(seed + 1)[0] != drawn


def test_warnings_alone_are_printed_and_pass(check):
    status, output = check("flags.cu fails_past_2_to_the_32")
    assert (status, failures(output)) == (0, [])
    assert "WARNING index-overflow" in output


def test_the_tier_is_read(check):
    status, output = check("flags.cu copies --tier=ful")
    assert status == 2
    assert "did you mean 'full'" in output


@pytest.mark.parametrize(
    "command",
    [
        ["check", HERE / "flags.cu", "--kernel=copies", "--reference=numpy:positive"],
        ["accuracy", "exp"],
        ["doctor"],
    ],
    ids=lambda command: command[0],
)
def test_a_gpu_that_is_named_and_missing_is_never_replaced_by_the_cpu(command, tmp_path):
    outcome = run(tmp_path, *GPUOPS, *command, "--device=cuda", CUDA_VISIBLE_DEVICES="")
    assert outcome.status == 3
    assert "needs a GPU" in outcome.stdout + outcome.stderr
