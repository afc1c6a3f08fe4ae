"""What a launch must know about a kernel, besides its code."""

import json
import operator
from dataclasses import astuple, dataclass
from functools import cached_property, reduce
from typing import Self

from gpuops.emulator.codegen.thread import ThreadFunction
from gpuops.emulator.native.abi import Rights
from gpuops.emulator.native.sites import Semantics, Site, Strength
from gpuops.emulator.ptx.rewriting import GRID_WORKSPACE
from gpuops.emulator.ptx.syntax import SourceLine, Variable
from gpuops.emulator.tensor_cores.linking import MatrixCall


@dataclass(frozen=True)
class Layout:
    variables: list[Variable]  # by slot, from 1; the parameters come first
    descriptors: list[int]  # one for each site
    matrix_calls: list[MatrixCall]
    _sites: bytes  # in JSON, since most launches never fail and so never ask
    parameter_count: int
    register_file_bytes: int
    has_async_units: bool
    waits: bool
    has_independent_blocks: bool

    @classmethod
    def of(cls, thread: ThreadFunction) -> Self:
        return cls(
            list(thread.slots),
            [site.descriptor(number) for number, site in enumerate(thread.sites)],
            thread.matrices.calls,
            json.dumps(thread.sites).encode(),
            len(thread.parameters),
            thread.registers.file_bytes,
            thread.has_async_units,
            thread.waits,
            thread.has_independent_blocks,
        )

    def to_bytes(self) -> bytes:
        """With no NUL among them."""
        variables = [astuple(variable) for variable in self.variables]
        counts = self.parameter_count, self.register_file_bytes
        traits = self.has_async_units, self.waits, self.has_independent_blocks
        fields = variables, *counts, *traits, self.descriptors, self.matrix_calls
        return json.dumps(fields, default=bytes.hex).encode() + b"\n" + self._sites

    @classmethod
    def from_bytes(cls, text: bytes) -> Self:
        fields, _, sites = text.partition(b"\n")
        listed, *traits, descriptors, matrix_calls = json.loads(fields)
        variables = [
            Variable(name, space, size, owner, bytes.fromhex(data), tuple(map(tuple, to)), align)
            for name, space, size, owner, data, to, align in listed
        ]
        calls = [MatrixCall(*call) for call in matrix_calls]
        return cls(variables, descriptors, calls, sites, *traits)

    @cached_property
    def sites(self) -> list[Site]:
        sites = []
        for lines, problem, size, needs, kind, strength, *rest in json.loads(self._sites):
            at = tuple(SourceLine(*line) for line in lines)
            sites.append(Site(at, problem, size, Rights(needs), kind, Strength(strength), *rest))
        return sites

    @cached_property
    def _semantics(self) -> int:
        return reduce(operator.or_, self.descriptors, 0)

    @cached_property
    def has_flags(self) -> bool:
        return bool(self._semantics & Semantics.OBSERVES.value)

    @cached_property
    def may_take_locks(self) -> bool:
        return all(self._semantics & bit.value for bit in (Semantics.MAY_LOCK, Semantics.RELEASES))

    @cached_property
    def syncs_grid(self) -> bool:
        return any(variable.name == GRID_WORKSPACE.name for variable in self.variables)

    @cached_property
    def parameter_sizes(self) -> list[int]:
        return [parameter.size for parameter in self.variables[: self.parameter_count]]

    @cached_property
    def scratch_bytes(self) -> tuple[int, int]:
        """Of static shared memory and of local memory, less what CUDA itself sets aside."""
        own = [variable for variable in self.variables if not variable.name.startswith("%")]
        shared = sum(variable.size for variable in own if variable.space == "shared")
        return shared, sum(variable.size for variable in own if variable.space == "local")
