"""The GPUs that the CPU device can stand for, with the limits of the CUDA programming guide."""

from typing import NamedTuple


class Target(NamedTuple):
    capability: int  # 90 for sm_90. It also picks the tensor cores' arithmetic.
    gpu: str
    max_shared_bytes: int  # of a block, static and dynamic together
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


# Targets from 100 on speak another dialect of PTX.
A100 = Target(80, "A100", max_shared_bytes=163 << 10)
ADA = Target(89, "Ada", max_shared_bytes=99 << 10)
H100 = Target(90, "H100", max_shared_bytes=227 << 10)

# By the device's name.
CPU_TARGETS = {"cpu": H100} | {f"cpu:{target.name}": target for target in (A100, ADA, H100)}
