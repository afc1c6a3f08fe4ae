"""A GPU's outputs in a small file: a digest of each, and where it was not the CPU device's."""

from dataclasses import dataclass, field

import numpy as np

from gpuops.compiler.cache import fingerprint
from gpuops.documents import Format
from gpuops.emulator.targets import CPU_TARGETS
from gpuops.errors import UsageError
from gpuops.numerics.dtypes import Array, bits
from gpuops.validation.crosscheck.judging import free_nans
from gpuops.validation.crosscheck.runs import DIGEST_LENGTH, CpuRun

FORMAT = Format("gpuops-crosscheck", 1)
SAMPLES = 16


@dataclass
class RecordedOutput:
    digest: str
    differing: int = 0  # elements, when it was recorded
    samples: list[tuple[int, int]] = field(default_factory=list)  # their flat positions and bits


@dataclass
class Entry:
    id: str
    key: str
    outputs: list[RecordedOutput]


@dataclass
class Record:
    device: str
    versions: dict[str, str]
    seed: int
    entries: list[Entry]
    cpu: str = "cpu"  # the device that it was compared with

    def __post_init__(self) -> None:
        if self.seed < 0:
            raise UsageError("its seed is negative")
        if self.cpu not in CPU_TARGETS:
            raise UsageError(f"its CPU device is none of {', '.join(CPU_TARGETS)}")


def digest_of(run: CpuRun, output: int, values: Array) -> str:
    plain = np.where(free_nans(run, output, values), ~bits(np.zeros_like(values)), bits(values))
    return fingerprint([plain.tobytes()])[:DIGEST_LENGTH]


def record_output(run: CpuRun, output: int, theirs: Array, differing: Array) -> RecordedOutput:
    samples = [(int(at), int(bits(theirs).flat[at])) for at in differing[:SAMPLES]]
    return RecordedOutput(digest_of(run, output, theirs), differing.size, samples)


def restore_outputs(run: CpuRun, entry: Entry) -> list[Array]:
    """The CPU device's outputs, with the GPU's elements wherever the entry has them."""
    restored = [values.flatten() for values in run.results.outputs]
    try:
        for values, output in zip(restored, entry.outputs, strict=True):
            for position, pattern in output.samples:
                bits(values)[position] = pattern
    except (IndexError, OverflowError, ValueError):
        raise UsageError(f"the record's entry for {entry.id} is damaged") from None
    return restored
