"""A team of threads combines its values in order, and every member gets the result."""

import numpy as np
import pytest

import gpuops
from gpuops.engines.cuda_source import CUDA_FOLDER

# Joining two ranges does not commute, and notices a gap, a repeat or a stranger.
KERNEL = gpuops.Kernel(
    """#include "team.cuh"
    struct Range { long long first; short end; bool is_whole = true; };
    extern "C" __global__ void join(int* out) {
        const int own = threadIdx.y * blockDim.x + threadIdx.x;
        for (int round = 0; round < 2; ++round) {
            const Range all = gpuops::combine_over_team(
                Range{own + round, short(own + round + 1)}, [](Range a, Range b) {
                    return Range{a.first, b.end, a.is_whole && b.is_whole && a.end == b.first};
                });
            out[2 * own + round] = !all.is_whole ? -1 : round ? all.end - 1 : all.first;
        }
    }""",
    "join",
    (f"-I{CUDA_FOLDER}", "--minimal"),
)


@pytest.mark.parametrize(
    ("team", "teams"), [(1, 5), (2, 3), (8, 7), (32, 2), (64, 3), (256, 4), (1024, 1)]
)
def test_each_member_gets_its_own_teams_values_joined_in_order(make_tensor, team, teams):
    out = make_tensor((teams, team, 2), "int32")
    KERNEL((1,), (team, teams), (out,))
    first = np.arange(teams)[:, None, None] * team
    assert (out.get() == first + np.array([0, team])).all()
