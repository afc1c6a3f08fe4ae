"""The read-only registers that tell a thread where it is."""

from collections.abc import Callable

from gpuops.emulator.codegen.thread import ThreadFunction
from gpuops.emulator.native.abi import WARP_SIZE
from gpuops.emulator.native.ir import U64, Value

_LAUNCH_FIELDS = {"%ntid": "block", "%nctaid": "grid", "%ctaid": "index"}
_BY_CLUSTER: dict[str, Callable[[Value, Value, Value], Value]] = {
    "%clusterid": lambda index, grid, cluster: index / cluster,
    "%nclusterid": lambda index, grid, cluster: grid / cluster,
    "%cluster_ctaid": lambda index, grid, cluster: index % cluster,
    "%cluster_nctaid": lambda index, grid, cluster: cluster,
}


def _own_bit(target: ThreadFunction) -> Value:
    return target.code.constant(U64, 1) << target.lane


_SCALARS: dict[str, Callable[[ThreadFunction], Value]] = {
    "WARP_SZ": lambda target: target.code.constant(U64, WARP_SIZE),
    "%laneid": lambda target: target.lane,
    "%warpid": lambda target: target.thread["index"] / WARP_SIZE,
    "%lanemask_eq": _own_bit,
    "%lanemask_lt": lambda target: _own_bit(target) - 1,
    "%lanemask_le": lambda target: _own_bit(target) * 2 - 1,
    "%lanemask_ge": lambda target: -_own_bit(target),
    "%lanemask_gt": lambda target: -_own_bit(target) * 2,
    "%globaltimer": lambda target: target.launch["loops"] + target.launch["idle_time"],
    "%cluster_ctarank": lambda target: target.launch["cluster_rank"],
    "%cluster_nctarank": lambda target: target.launch["cluster_size"],
    "%is_explicit_cluster": lambda target: (target.launch["cluster_size"] > 1).to(U64),
    "%dynamic_smem_size": lambda target: target.launch["dynamic_shared"],
}


def special_register(target: ThreadFunction, name: str) -> Value | None:
    if name in _SCALARS:
        return _SCALARS[name](target)
    vector, _, axis = name.partition(".")
    if axis in ("x", "y", "z"):
        if vector == "%tid":
            return target.thread[axis]
        if vector in _LAUNCH_FIELDS:
            return target.launch[f"{_LAUNCH_FIELDS[vector]}_{axis}"]
        if vector in _BY_CLUSTER:
            fields = (target.launch[f"{field}_{axis}"] for field in ("index", "grid", "cluster"))
            return _BY_CLUSTER[vector](*fields)
    return None
