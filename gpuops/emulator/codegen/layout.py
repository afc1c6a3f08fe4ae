"""What a launch must know about a kernel, besides its code."""

import json
from dataclasses import astuple, dataclass
from functools import cached_property
from typing import Self

from gpuops.emulator.native.abi import Rights
from gpuops.emulator.native.sites import Site, Strength
from gpuops.emulator.ptx.syntax import SourceLine, Variable


@dataclass(frozen=True)
class Layout:
    variables: list[Variable]  # by slot, from 1; the parameters come first
    parameter_count: int
    saved_register_bytes: int
    rules: list[int]  # one for each site
    _sites: bytes  # in JSON, since most launches never fail and so never ask

    @classmethod
    def of(
        cls, variables: list[Variable], parameter_count: int, saved_bytes: int, sites: list[Site]
    ) -> Self:
        rules = [site.rule(number) for number, site in enumerate(sites)]
        return cls(variables, parameter_count, saved_bytes, rules, json.dumps(sites).encode())

    def to_bytes(self) -> bytes:
        """With no NUL among them."""
        variables = [astuple(each) for each in self.variables]
        fields = variables, self.parameter_count, self.saved_register_bytes, self.rules
        return json.dumps(fields, default=bytes.hex).encode() + b"\n" + self._sites

    @classmethod
    def from_bytes(cls, text: bytes) -> Self:
        fields, _, sites = text.partition(b"\n")
        listed, parameter_count, saved_bytes, rules = json.loads(fields)
        variables = [
            Variable(name, space, size, owner, bytes.fromhex(data), tuple(map(tuple, pointers)))
            for name, space, size, owner, data, pointers in listed
        ]
        return cls(variables, parameter_count, saved_bytes, rules, sites)

    @cached_property
    def sites(self) -> list[Site]:
        return [
            Site(
                tuple(SourceLine(*each) for each in location),
                problem,
                size,
                Rights(needs),
                kind,
                Strength(strength),
                updates,
            )
            for location, problem, size, needs, kind, strength, updates in json.loads(self._sites)
        ]

    @cached_property
    def parameter_sizes(self) -> list[int]:
        return [each.size for each in self.variables[: self.parameter_count]]

    @cached_property
    def scratch_bytes(self) -> tuple[int, int]:
        """Of static shared memory and of local memory, less what CUDA itself sets aside."""
        own = [each for each in self.variables if not each.name.startswith("%")]
        shared = sum(each.size for each in own if each.space == "shared")
        return shared, sum(each.size for each in own if each.space == "local")
