"""The names of the suite's tests. They are all that a controller knows of a test."""

import re

from gpuops.reporting.results import GATE, CaseResult

KERNEL = "kernel/"  # starts the id of one of a project's kernels
# Right after the file, since the parameters of another test can hold any text.
_NAME = re.compile(r"^(?>.*?::)gpuops\[(.+?)(?:#([0-9]+))?\]$")


def kernel_id(name: str) -> str:
    return KERNEL + name


def is_kernel_id(id: str) -> bool:
    """The id of an operator's case has more parts."""
    return id.startswith(KERNEL) and id.count("/") == 1


def item_name(case_id: str, seed: int, run_seed: int) -> str:
    return f"gpuops[{case_id}]" if seed == run_seed else f"gpuops[{case_id}#{seed}]"


def id_of(nodeid: str) -> str:
    """A case's id, or else pytest's id of the test."""
    found = _NAME.search(nodeid)
    return found[1] if found else nodeid


def seed_of(nodeid: str) -> int | None:
    """None where it is the run's own."""
    found = _NAME.search(nodeid)
    return int(found[2]) if found and found[2] else None


def is_suite_test(nodeid: str) -> bool:
    return nodeid.partition("::")[2].startswith("gpuops[")


def blank_result(nodeid: str, run_seed: int) -> CaseResult:
    """For a test from outside the suite, its file stands for the operator."""
    if not (found := _NAME.search(nodeid)):
        return CaseResult(nodeid, nodeid.partition("::")[0], "", seed=run_seed)
    case_id, seed = found[1], int(found[2] or run_seed)
    if case_id == GATE:
        return CaseResult(GATE, "", "", seed=seed)
    if is_kernel_id(case_id):
        return CaseResult(case_id, case_id.removeprefix(KERNEL), "", seed=seed)
    operator, dtypes, _ = case_id.split("/", 2)
    return CaseResult(case_id, operator, dtypes.partition("+")[0], "/grad:" in case_id, seed=seed)


def kernel_group(nodeid: str) -> str:
    """Equal for tests that are likely to share kernels: an operator's dtype, or a function."""
    if found := _NAME.search(nodeid):
        return "/".join(found[1].partition("+")[0].split("/", 2)[:2])
    return nodeid.partition("[")[0]
