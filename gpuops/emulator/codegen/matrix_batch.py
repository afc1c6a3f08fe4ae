"""Gathers matrix instructions that follow one another, so that a warp waits once for them all.

Their operands stay in the lanes' register files, where native code reads and writes them. Other
arithmetic on registers may go ahead of a batch that it does not depend on.
"""

from collections.abc import Callable, Hashable, Iterable

from gpuops.emulator.codegen.registers import Registers
from gpuops.emulator.native.abi import MATRIX_INSTRUCTIONS, WARPGROUP_INSTRUCTIONS
from gpuops.emulator.native.ir import Block
from gpuops.emulator.native.sites import Site
from gpuops.emulator.ptx.syntax import Location
from gpuops.emulator.tensor_cores.linking import MatrixCall

# By who runs a batch: what is wrong if only some of them reach it, and the hint.
_SPLITS = {
    MATRIX_INSTRUCTIONS: (
        "matrix instruction that part of the warp never reaches",
        "all 32 lanes must run the same mma, wmma or ldmatrix; branch and return by warp and not "
        "by lane, and make the block a multiple of 32 threads",
    ),
    WARPGROUP_INSTRUCTIONS: (
        "wgmma instruction that part of the warpgroup never reaches",
        "all 128 threads of a warpgroup, which starts at a multiple of 128 in its block, must run "
        "the same wgmma instructions; branch and return by warpgroup",
    ),
}

RegisterOperands = list[tuple[Hashable, int]]  # registers, with their widths


class MatrixBatch:
    def __init__(self, registers: Registers, wait: Callable[[int, Site], Block]) -> None:
        self._registers, self._wait = registers, wait
        self.calls: list[MatrixCall] = []  # of the whole kernel
        self.size = 0
        self._operation = MATRIX_INSTRUCTIONS
        self._location: Location = ()
        self._inputs: set[Hashable] = set()  # which come from before the batch
        self._outputs: set[Hashable] = set()

    def turn_to(self, operation: int) -> None:
        """A batch is a warp's or a warpgroup's throughout."""
        if operation != self._operation:
            self.run()
            self._operation = operation

    def add(
        self,
        mnemonic: str,
        site: int,
        location: Location,
        read: RegisterOperands,
        written: RegisterOperands,
    ) -> None:
        offsets = [self._registers.place(*operand) for operand in (*read, *written)]
        self._location = self._location if self.size else location
        self.calls.append(MatrixCall(mnemonic, site, offsets))
        self.size += 1
        self._inputs |= {key for key, _ in read} - self._outputs
        self._outputs |= {key for key, _ in written}

    def make_way(self, read: Iterable[Hashable], written: Iterable[Hashable] = ()) -> None:
        """For an instruction that uses these registers, and nothing else."""
        written = set(written)
        if written & self._inputs or not self._outputs.isdisjoint(written.union(read)):
            self.run()

    def run(self) -> None:
        if self.size:
            self.calls[-1] = self.calls[-1]._replace(is_last=True)
            problem, hint = _SPLITS[self._operation]
            site = Site(self._location, problem, kind="warp-mask", hint=hint)
            block = self._wait(self._operation + len(self.calls) - self.size, site)
            self._registers.use_outside(block, self._inputs, self._outputs)
            self.size, self._inputs, self._outputs = 0, set(), set()
