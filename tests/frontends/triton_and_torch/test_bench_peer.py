"""What `gpuops bench` times in PyTorch computes what the operator does. It runs on the CPU here."""

import runpy
from importlib.util import find_spec

import numpy as np
import pytest
import torch

from gpuops.bench.workloads import operator_workloads
from gpuops.catalog import REGISTRY


@pytest.mark.parametrize(("name", "shape"), [("matmul", (8, 8)), ("attention", (1, 2, 8, 16, 5))])
def test_the_bfloat16_peer_agrees_with_the_reference(name, shape, monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    peer = runpy.run_path(find_spec("gpuops.bench.peers.pytorch").origin)
    (workload,) = operator_workloads(REGISTRY.find(name), [np.dtype("bfloat16")])
    problem = workload.at(shape)
    hosts = [values.copy() for values in problem.draw(0)]
    result = peer["torch_function"](problem.case)(*peer["as_tensors"](hosts))
    expected = problem.case.op.reference(*hosts).astype("f4")
    assert result.dtype == torch.bfloat16
    assert np.allclose(result.float().numpy(), expected, rtol=0.02, atol=0.02)
