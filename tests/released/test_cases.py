"""A released operator keeps its case ids, and each id keeps its data.

It may gain cases. Those that the release does not list are set aside.
"""

import numpy as np
import pytest

from tests.released.digests import cases_by_id, draws_digest, ids_digest, numpy_digest
from tests.released.tables import read_ids, read_table


@pytest.mark.parametrize("tier", ["quick", "full"])
def test_the_listed_ids_are_those_that_the_release_digested(release, tier):
    listed = read_ids(release / f"ids-{tier}.txt.xz")
    digests = {name: ids_digest(ids) for name, ids in listed.items()}
    assert digests == read_table(release / f"ids-{tier}.tsv")


@pytest.mark.parametrize("tier", ["quick", "full"])
def test_every_released_id_still_exists(release, tier):
    gone = []
    for name, ids in read_ids(release / f"ids-{tier}.txt.xz").items():
        gone += sorted(set(ids) - set(cases_by_id(name, tier)))
    assert gone == []


def test_the_quick_tier_draws_the_same_data(release, gpuops_device):
    path = release / f"draws-{numpy_digest()}.tsv"
    if not path.exists():
        pytest.skip(
            f"NumPy {np.__version__} gives other numbers here than in any recorded table; "
            "tests/released/record.py says how to add one"
        )
    listed = read_ids(release / "ids-quick.txt.xz")
    digests = {name: draws_digest(name, ids, gpuops_device) for name, ids in listed.items()}
    assert digests == read_table(path)
