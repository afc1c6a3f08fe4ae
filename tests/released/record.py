"""Records this tree as a release, in a folder that is named for its version.

On the release's commit, run `pytest tests/released/record.py`. No other run collects this file.
For a NumPy that draws other data, add a table with `-k draws` on that same commit.
"""

import itertools
import shutil

import numpy as np
import pytest

import gpuops
from tests.released import internals
from tests.released.commands import BENCH, LOAD, NEGATE, SAVED_INPUTS
from tests.released.digests import SEED, cases_by_id, draws_digest, ids_digest, numpy_digest
from tests.released.interface import describe_interface
from tests.released.tables import HERE, write_ids, write_table


@pytest.fixture
def new_file():
    def new_file(name):
        path = HERE / gpuops.__version__ / name
        assert not path.exists(), "this release is recorded, and a record never changes"
        path.parent.mkdir(exist_ok=True)
        return path

    return new_file


@pytest.fixture
def run(python, tmp_path):
    """As the installed script, since under `python -m` a report holds the interpreter's path."""
    (tmp_path / "gpuops").write_text("from tests.released.internals import main\nmain()")

    def run(status, *arguments, **variables):
        ran = python("gpuops", *arguments, **variables)
        assert ran.returncode == status, ran.stdout + ran.stderr

    return run


def test_record_the_interface(new_file, request):
    heading = "Each public name, and its parameters or what it is"
    write_table(new_file("interface.tsv"), heading, describe_interface(request))


@pytest.mark.parametrize("tier", ["quick", "full"])
def test_record_the_ids(new_file, tier):
    ids = {name: list(cases_by_id(name, tier)) for name in gpuops.operators()}
    write_ids(new_file(f"ids-{tier}.txt.xz"), itertools.chain(*ids.values()))
    table = {name: ids_digest(its_ids) for name, its_ids in ids.items()}
    write_table(new_file(f"ids-{tier}.tsv"), "The count and the digest of the case ids", table)


def test_record_the_draws(new_file, gpuops_device):
    path = new_file(f"draws-{numpy_digest()}.tsv")
    table = {
        name: draws_digest(name, cases_by_id(name, "quick"), gpuops_device)
        for name in gpuops.operators()
    }
    write_table(path, f"The quick tier's data with seed {SEED}, by NumPy {np.__version__}", table)


def test_record_a_report(new_file, run):
    run(1, "validate", "fast_exp", *LOAD, "--device", "cpu", "--json", new_file("report.json"))


@pytest.mark.parametrize("name", SAVED_INPUTS)
def test_record_inputs(new_file, run, tmp_path, name):
    element, fault, kind = SAVED_INPUTS[name]
    run(1, "check", *NEGATE, f"-DT={element}", f"-D{fault}", "--save", tmp_path)
    shutil.copy(min(tmp_path.glob(f"{kind}-*.npz")), new_file(name))


def test_record_counts(new_file, run):
    run(0, *BENCH, "--json", new_file("bench.json"))


def test_record_a_stand_in(new_file, run):
    flags = [*LOAD, "--load", internals.STAND_IN, "--save", new_file("crosscheck.json")]
    run(0, "crosscheck", "--case", "fast_exp/*/uniform_2_3", *flags, STAND_IN="approximates")
