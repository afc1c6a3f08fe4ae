"""Finds a function's loops. NVRTC orders blocks freely, so a backward branch does not mark one."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array
from scipy.sparse.csgraph import connected_components

from gpuops.emulator.ptx.control_flow import control_edges
from gpuops.emulator.ptx.syntax import Instruction, Label

Positions = NDArray[np.intp]


class Loop(NamedTuple):
    """Between two passes of its header, a thread enters each inner loop at most once."""

    header: int  # the position of a label
    members: Positions
    inner: list["Loop"]


def find_loops(body: Sequence[Label | Instruction]) -> list[Loop]:
    """The outermost loops."""
    edges = np.array(list(control_edges(body)), np.intp).reshape(-1, 2)
    return _loops(edges, edges, len(body) + 1)


def _loops(edges: Positions, all_edges: Positions, count: int) -> list[Loop]:
    """A loop is a strongly connected part. Without the edges to its header, inner ones remain."""
    graph = csr_array((np.ones(len(edges), bool), tuple(edges.T)), shape=(count, count))
    _, parts = connected_components(graph, connection="strong")
    loops = []
    for part in np.flatnonzero(np.bincount(parts) > 1):
        inside = parts == part
        members = np.flatnonzero(inside)
        entries = all_edges[~inside[all_edges[:, 0]] & inside[all_edges[:, 1]], 1]
        header = int(entries.min() if entries.size else members[0])
        rest = edges[inside[edges].all(axis=1) & (edges[:, 1] != header)]
        loops.append(Loop(header, members, _loops(rest, all_edges, count)))
    return loops
