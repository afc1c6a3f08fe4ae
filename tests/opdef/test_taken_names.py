"""A program written against the first release may have taken a name that is built in now."""

import pytest

import gpuops
from gpuops.catalog import BUILT_IN, REGISTRY
from gpuops.catalog.reserved import RESERVED_NAMES
from tests.opdef.test_registry import declare
from tests.released.tables import HERE, read_ids

LATER = sorted({operator.name for operator in BUILT_IN} - RESERVED_NAMES)
PROGRAM = f"""import sys
import numpy as np
import gpuops
from gpuops import cli, ops

built_in = {{name: getattr(ops, name) for name in {LATER}}}
for name in built_in:
    gpuops.register(gpuops.Elementwise(name, "-x", inputs=["x"], dtypes=["float32"], doc="Mine.",
        reference=np.negative, tolerance=gpuops.Tolerance(), shapes=[[(64,)]]))
    assert getattr(ops, name).__doc__ == "Mine."
assert ops.rope(np.float32(2)) == gpuops.create("rope")(np.float32(2)) == -2
assert built_in["rope"].__doc__ != "Mine."
assert built_in["rope"](np.float32([1, 2]), 0).tolist() == [1, 2]

for command in ("bench", "validate"):
    sys.argv[1:] = command, "attention"
    try:
        cli.main()
    except SystemExit as stop:
        assert not stop.code
"""


def test_only_the_first_releases_names_are_reserved():
    assert set(read_ids(HERE / "0.1.0" / "ids-quick.txt.xz")) == RESERVED_NAMES
    assert {"attention", "rope", "cross_entropy"} <= set(LATER)


@pytest.mark.parametrize("name", LATER)
def test_a_users_operator_takes_a_later_name_once(name, scratch_registry):
    names, own = gpuops.operators(), gpuops.register(declare(name))
    assert (REGISTRY.find(name), gpuops.operators()) == (own, names)
    with pytest.raises(gpuops.UsageError, match="already registered"):
        gpuops.register(declare(name))


def test_ops_and_the_commands_get_the_users_operator(python):
    result = python("-c", PROGRAM, GPUOPS_DEVICE="cpu")
    assert result.returncode == 0, result.stdout + result.stderr
    assert "attention/float32/contiguous" in result.stdout  # the benchmark's plain row
    assert "0 failed" in result.stdout
    assert "bfloat16" not in result.stdout
    assert "warning: your operator 'attention' hides the built-in one" in result.stdout
    assert result.stdout.count("hides the built-in") == 1  # the others are not in the run
