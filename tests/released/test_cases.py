"""A released operator keeps its case ids, and each id keeps its data.

To see what changed, compare `gpuops validate OPERATOR --list` with the release's.
"""

import numpy as np
import pytest

from tests.released.digests import draws_digest, ids_digest, numpy_digest
from tests.released.tables import read_table


@pytest.mark.parametrize("tier", ["quick", "full"])
def test_the_ids_are_the_same(release, tier):
    recorded = read_table(release / f"ids-{tier}.tsv")
    assert {each: ids_digest(each, tier) for each in recorded} == recorded


def test_the_quick_tier_draws_the_same_data(release, gpuops_device):
    path = release / f"draws-{numpy_digest()}.tsv"
    if not path.exists():
        pytest.skip(
            f"NumPy {np.__version__} gives other numbers here than in any recorded table; "
            "tests/released/record.py says how to add one"
        )
    recorded = read_table(path)
    assert {each: draws_digest(each, gpuops_device) for each in recorded} == recorded
