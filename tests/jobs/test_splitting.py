"""Workers, GPUs, other machines and shards."""

import itertools
import subprocess
import sys
from collections import Counter, defaultdict
from pathlib import Path

import pytest

from gpuops.jobs.names import blank_result, item_name, kernel_group
from gpuops.jobs.selection import select_cases
from gpuops.jobs.shards import shard_of
from tests.jobs.running import SUITE, plain_case, run_pytest, validate

SAME = ("id", "seed", "verdict", "cause", "error", "limit", "message")


def essence(*outcomes):
    results = (each for outcome in outcomes for each in outcome.report["results"])
    return sorted((tuple(each[name] for name in SAME) for each in results), key=repr)


def test_results_are_the_same_however_the_run_is_split(gpus, monkeypatch):
    selection = ("my_*", "--seed=7")
    whole = validate(*selection, "-n0", "--device=cpu")
    shards = [validate(*selection, "-n0", "--device=cpu", f"--shard={i}/2") for i in (1, 2)]
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "GPU-cccc,0,7,1")  # CUDA stops at the 7
    spread = validate(*selection, "-n3")

    assert essence(whole) == essence(*shards) == essence(spread)
    assert any(each["error"] for each in whole.report["results"] if each["verdict"] == "passed")
    assert whole.others("error") == {plain_case("my_bad", 5): 1}
    assert (whole.status, spread.status, sorted(each.status for each in shards)) == (1, 1, [0, 1])
    for name in ("fingerprint", "total"):
        assert {each.report[name] for each in (*shards, spread)} == {whole.report[name]}

    assert gpus() == {"gw0": "GPU-cccc", "gw1": "GPU-aaaa", "gw2": "GPU-cccc"}
    assert spread.report["devices"] == {"cuda:0": "GPU-cccc", "cuda:1": "GPU-aaaa"}
    devices = defaultdict(set)
    for result in spread.report["results"]:
        devices[result["operator"], result["dtype"]].add(result["device"])
    assert all(len(each) == 1 for each in devices.values())
    assert set.union(*devices.values()) == {"cuda:0", "cuda:1"}


def test_workers_that_collect_different_tests_end_the_run():
    Path("test_own.py").write_text(
        "import os\nglobals()['test_' + os.environ['PYTEST_XDIST_WORKER']] = lambda: None"
    )
    outcome = run_pytest("-n2")
    assert outcome.status == 1
    assert "the workers' tests differ, as in test_own.py::test_gw0" in outcome.stdout


SERVER = """
from execnet.gateway_base import get_execmodel
from execnet.script import socketserver

socketserver.execmodel = get_execmodel("thread")
listener = socketserver.bind_and_listen("127.0.0.1:0", socketserver.execmodel)
print(listener.getsockname()[1], flush=True)
socketserver.startserver(listener)
"""


@pytest.fixture
def server(gpus, monkeypatch):
    """Another machine, as far as the controller knows, with other GPUs than its own."""
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "1,2")
    with subprocess.Popen([sys.executable, "-c", SERVER], stdout=subprocess.PIPE) as process:
        try:
            monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
            yield f"socket=127.0.0.1:{int(process.stdout.readline())}"
        finally:
            process.kill()


def test_remote_workers_get_their_machines_gpus_and_are_replaced(server, gpus):
    cases = [f"--gpuops-case={plain_case('deadly', size)}" for size in (14, 3, 30, 31)]
    outcome = run_pytest(
        *SUITE, *cases, "-d", f"--px=id=far//{server}//chdir={Path.cwd()}", "--tx=2*popen//via=far"
    )
    assert outcome.status == 1
    assert outcome.report["is_complete"]
    assert outcome.others() == {plain_case("deadly", 14): "crash"}
    assert outcome.report["devices"] == {"cuda:0@far": "GPU-bbbb", "cuda:1@far": "GPU-cccc"}
    assert "@" not in "".join(outcome.others("rerun").values())


def test_the_server_can_be_the_worker_itself(server):
    outcome = run_pytest(*SUITE, "--gpuops-operator=my_good", "-d", f"--tx={server}")
    assert (outcome.status, outcome.report["verdict"]) == (0, "passed")
    assert list(outcome.report["devices"].values()) == ["GPU-bbbb"]


def nodeids(cases, folder="suite"):
    return [f"{folder}/test_operators.py::{item_name(each.id, 0, 0)}" for each in cases]


def test_shards_are_exact_balanced_and_stable_and_part_few_kernels():
    cases = select_cases(["abs", "add", "where"], "quick", [])
    ids = [*nodeids(cases), "test_own.py::test_it[1]", "test_own.py::test_it[2]"]

    def split(ids, count):
        return [{ids[at] for at in shard_of(ids, i + 1, count)} for i in range(count)]

    for count in (1, 2, 7):
        shards = split(ids, count)
        assert Counter(itertools.chain(*shards)) == Counter(ids)
        assert max(map(len, shards)) - min(map(len, shards)) <= 1
        groups = sum(len(set(map(kernel_group, each))) for each in shards)
        assert groups < len(set(map(kernel_group, ids))) + count
    assert split(ids[::-1], 7) == shards
    assert shard_of(nodeids(cases, "elsewhere"), 3, 7) == shard_of(nodeids(cases), 3, 7)
    moved = [old - new for old, new in zip(shards, split([*ids, "new.py::test"], 7), strict=True)]
    assert sum(map(len, moved)) < 7


def test_a_name_gives_back_all_that_a_dead_workers_result_needs():
    for case in select_cases(["where", "cos_sim"], "quick", []):
        result = blank_result(f"x.py::{item_name(case.id, 5, 0)}", 0)
        assert (result.id, result.seed) == (case.id, 5)
        assert (result.operator, result.dtype) == (case.operator.name, case.dtype.name)
        assert result.is_gradient == bool(case.gradient_of)
