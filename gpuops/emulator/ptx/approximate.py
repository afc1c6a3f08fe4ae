"""The instructions whose results PTX only bounds, and the pass that lets a launch move them."""

import zlib
from typing import NamedTuple

from gpuops.emulator.ptx.syntax import Instruction, Location, Module


class ApproximateSite(NamedTuple):
    """All copies of one such instruction that come from one line of the source."""

    mnemonic: str
    location: Location

    @classmethod
    def of(cls, instruction: Instruction) -> "ApproximateSite":
        return cls(instruction.mnemonic, instruction.location)

    @property
    def key(self) -> int:
        """Equal in every kernel and process, and never 0."""
        return zlib.crc32(repr(self).encode()) + 1


def is_approximate(instruction: Instruction) -> bool:
    return not {"approx", "full"}.isdisjoint(instruction.modifiers) and bool(instruction.float_type)


def make_movable(module: Module, _: object) -> None:
    """`sin.approx.f32 d, a` becomes `moved.sin.approx.f32 d, a, key`."""
    for function in module.functions.values():
        for position, op in enumerate(function.body):
            if isinstance(op, Instruction) and is_approximate(op):
                operands = [*op.operands, str(ApproximateSite.of(op).key)]
                function.body[position] = op._replace(
                    mnemonic=f"moved.{op.mnemonic}", operands=operands
                )
