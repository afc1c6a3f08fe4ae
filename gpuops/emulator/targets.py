"""The GPUs that the CPU device can stand for, with the limits of the CUDA programming guide."""

from typing import NamedTuple

from gpuops.errors import KernelFault

MAX_CLUSTER_SIZE = 8  # without an attribute that launches here cannot set
_SHARED_GRANULE, _RESERVED_SHARED_BYTES = 128, 1024  # of a block


class Target(NamedTuple):
    capability: int  # 90 for sm_90. It also picks the tensor cores' arithmetic.
    gpu: str
    max_shared_bytes: int  # of a block, static and dynamic together
    multiprocessors: int
    resident_threads: int  # of a multiprocessor
    resident_blocks: int
    max_static_shared_bytes: int = 48 << 10
    max_local_bytes: int = 512 << 10  # of a thread
    max_constant_bytes: int = 64 << 10
    max_parameter_bytes: int = 32_764
    registers: int = 64 << 10  # of a multiprocessor

    @property
    def name(self) -> str:
        return f"sm_{self.capability}"

    @property
    def virtual_name(self) -> str:
        return f"compute_{self.capability}"

    def max_threads(self, registers: int) -> int:
        """A multiprocessor has 4 banks of them. A warp takes a multiple of 256 from one bank."""
        of_a_warp = -(-32 * registers // 256) * 256
        return 4 * (self.registers // 4 // of_a_warp) * 32

    def max_resident_blocks(self, threads: int, registers: int, shared_bytes: int) -> int:
        """Of the whole GPU."""
        room = min(self.resident_threads, self.max_threads(registers))
        taken = shared_bytes + -shared_bytes % _SHARED_GRANULE + _RESERVED_SHARED_BYTES
        by_threads = room // (threads + -threads % 32)
        by_shared = (self.max_shared_bytes + _RESERVED_SHARED_BYTES) // taken
        return self.multiprocessors * min(self.resident_blocks, by_threads, by_shared)


# Targets from 100 on speak another dialect of PTX.
A100 = Target(80, "A100", 163 << 10, multiprocessors=108, resident_threads=2048, resident_blocks=32)
ADA = Target(89, "Ada", 99 << 10, multiprocessors=128, resident_threads=1536, resident_blocks=24)
H100 = Target(90, "H100", 227 << 10, multiprocessors=132, resident_threads=2048, resident_blocks=32)

# By the device's name.
CPU_TARGETS = {"cpu": H100} | {f"cpu:{target.name}": target for target in (A100, ADA, H100)}


def too_large_to_cooperate(blocks: int, most: int, gpu: str) -> KernelFault:
    return KernelFault(
        f"invalid launch: a grid that syncs must be resident whole, and the {gpu} holds {most:,} "
        f"of these blocks, not {blocks:,}\n  hint: launch fewer, and give each a grid-stride loop",
        kind="launch",
        cause="cooperative",
    )
