"""What the launched kernels' own code says about the sizes to try, their cost and their sums."""

import math
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress

from gpuops.checker.tensor_cores import TensorCore, reached_functions, tensor_cores
from gpuops.compiler.program import Source
from gpuops.core.kernel import BoundKernel
from gpuops.emulator.faults import FindingOrigin
from gpuops.emulator.options import LaunchLog
from gpuops.emulator.ptx.approximate import ApproximateSite, is_approximate
from gpuops.emulator.ptx.parser import parse_module
from gpuops.emulator.ptx.syntax import Function, Instruction, Label, UnsupportedPtx
from gpuops.harness.locating import origin_in

_COMPARES = ("setp", "min", "max", "rem", "div")
_STEPS = ("add", "mad", "mul")  # a loop's stride, or a tile's size
_STRONG = {"volatile", "relaxed", "acquire", "mmio", "reduce"}
_THREAD_INSTRUCTIONS = 40  # outside its loops


class LaunchedKernels:
    def __init__(self) -> None:
        # By PTX and name, since a launcher may make its Kernel anew at each call.
        self._seen: dict[tuple[str, str], frozenset[TensorCore]] = {}
        self._blocks: Counter[int] = Counter()
        self._constants: dict[int, None] = {}
        self.loop_cost = 1.0  # instructions in an iteration, in the kernel that has most
        self.instructions = 0.0  # about so many have run on the CPU device
        self.tensor_cores = frozenset[TensorCore]()  # of the launcher's latest call
        self.approximations: dict[ApproximateSite, Source] = {}  # of all its calls
        self.communicate = False  # so that threads can see one another's order with no race
        self.latest = LaunchLog()  # of the launcher's latest call
        self.longest_wait = 0  # of any call that ran in order
        self.origin: FindingOrigin | None = None  # the last kernel of the first call that had any

    @property
    def thresholds(self) -> list[int]:
        """Sizes at which a kernel may change its ways, the likeliest first."""
        blocks = [size for size, _ in self._blocks.most_common(4)]
        return [size for size in dict.fromkeys([*blocks, *self._constants]) if 9 < size < 1 << 22]

    def count(self, log: LaunchLog, is_in_order: bool) -> None:
        self.latest, self.longest_wait = log, max(self.longest_wait, log.longest_wait * is_in_order)
        first_trips = log.threads / 2  # which no loop counts, and not every thread takes
        self.instructions += (
            log.threads * _THREAD_INSTRUCTIONS + (log.loops + first_trips) * self.loop_cost
        )

    def note(self, kernels: Sequence[BoundKernel]) -> None:
        """Takes those of one call of the launcher."""
        self.tensor_cores = frozenset() if kernels else self._of_unseen_kernels()
        self.origin = self.origin or origin_in(kernels)
        for kernel in kernels:
            self._blocks.update({*kernel.block, math.prod(kernel.block)})
            program = kernel.module.program
            if (key := (program.ptx, kernel.name)) not in self._seen:
                self._seen[key] = frozenset()
                with suppress(UnsupportedPtx):  # a GPU runs more than the parser reads
                    module = parse_module(program.ptx)
                    self._read(function := module.functions[program.entry(kernel.name)])
                    self._seen[key] = tensor_cores(module, function)
                    for reached in reached_functions(module, function):
                        sites = map(
                            ApproximateSite.of, filter(is_approximate, reached.instructions)
                        )
                        self.approximations |= dict.fromkeys(sites, program.source)
                        self.communicate |= any(map(_communicates, reached.instructions))
            self.tensor_cores |= self._seen[key]

    def _of_unseen_kernels(self) -> frozenset[TensorCore]:
        """Triton and CuPy launch on a GPU unseen, but the CPU device may have run them first.

        Where Triton gave that `mma`, it gives Hopper `wgmma`.
        """
        seen = frozenset[TensorCore]().union(*self._seen.values())
        return seen | {core._replace(opcode="wgmma") for core in seen}

    def _read(self, function: Function) -> None:
        instructions = function.instructions
        self.loop_cost = max(self.loop_cost, _mean_loop(function))
        sizes = [*_immediates(instructions, _COMPARES), *_shared_lengths(instructions)]
        self._constants |= dict.fromkeys([*sizes, *_immediates(instructions, _STEPS)])


def _communicates(instruction: Instruction) -> bool:
    is_strong = not _STRONG.isdisjoint(instruction.modifiers)
    return is_strong or instruction.opcode in ("atom", "red", "activemask")


def _immediates(instructions: list[Instruction], opcodes: tuple[str, ...]) -> Iterator[int]:
    for instruction in instructions:
        if instruction.opcode in opcodes and not instruction.float_type:
            numbers = (operand.removeprefix("-") for operand in instruction.operands)
            yield from map(int, filter(str.isdecimal, numbers))


def _shared_lengths(instructions: list[Instruction]) -> Iterator[int]:
    """PTX gives only their bytes."""
    for instruction in instructions:
        for operand in instruction.operands if instruction.opcode in ("mov", "cvta") else ():
            variable = instruction.scope.find_variable(operand)
            if variable and variable.space == "shared":
                yield from (variable.size // width for width in (4, 2))


def _mean_loop(function: Function) -> float:
    """The instructions between a label and a branch back to it."""
    starts, spans, count = dict[str, int](), [], 0
    for statement in function.body:
        if isinstance(statement, Label):
            starts[statement.name] = count
            continue
        count += 1
        if statement.opcode == "bra" and statement.operands[0] in starts:
            spans.append(count - starts[statement.operands[0]])
    return sum(spans) / len(spans) if spans else 1
