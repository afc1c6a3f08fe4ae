"""Compares a matrix instruction's bits with a GPU's. No difference in them has an excuse."""

import numpy as np

from gpuops.compiler.cache import fingerprint
from gpuops.core.kernel import source_of
from gpuops.devices.protocol import Device
from gpuops.errors import KernelFault, UsageError
from gpuops.harness.formatting import show_index
from gpuops.numerics.dtypes import Array
from gpuops.validation.crosscheck.matrices import probes
from gpuops.validation.crosscheck.matrices.cases import MatrixCase
from gpuops.validation.crosscheck.outcomes import CHANGED, Outcome, blocked
from gpuops.validation.crosscheck.record import SAMPLES, Entry, RecordedOutput
from gpuops.validation.crosscheck.runs import DIGEST_LENGTH


class MatrixRun:
    def __init__(self, case: MatrixCase, cpu: Device, seed: int) -> None:
        self.case, self.inputs = case, case.draw(seed)
        self.ours = self.on(cpu)
        code = source_of(probes.probe_kernel(case.mnemonic)).text
        self.key = fingerprint([code, *(x.tobytes() for x in self.inputs)])[:DIGEST_LENGTH]

    def on(self, device: Device) -> Array:
        """Only float64 passes on the payload of a NaN, and nothing says which."""
        result = self.case.run(device, self.inputs)
        if result.itemsize == 8:
            result[np.isnan(result.view(np.float64))] = (1 << 63) - 1
        return result

    def judge(self, theirs: RecordedOutput) -> Outcome:
        if _digest(self.ours) == theirs.digest:
            return Outcome(self.case.id, "identical")
        try:
            differing = [(at, bits) for at, bits in theirs.samples if self.ours.flat[at] != bits]
        except (IndexError, OverflowError):
            raise UsageError(f"the record's entry for {self.case.id} is damaged") from None
        lines = ["the bits differ, though not in the elements that the record has"]
        if differing:
            heading = f"{theirs.differing:,} of {self.ours.size:,} elements differ. The first is"
            lines = self._describe(heading, *differing[0])
        return Outcome(self.case.id, "unexplained", "\n".join(lines))

    def _describe(self, heading: str, position: int, theirs: int) -> list[str]:
        index = tuple(map(int, np.unravel_index(position, self.ours.shape)))
        rows = {}
        if self.case.is_product:
            (a, b, c), (block, row, column) = self.inputs, index
            is_by_quads = probes.product_form(self.case.mnemonic).is_by_quads
            of_b = b[block, column + row // 8 * 8 * is_by_quads]
            rows = {"A's row": a[block, row], "B's column": of_b, "C": c[index]}
        rows |= {"CPU device": self.ours[index], "GPU": theirs}
        lines = (
            f"  {label:10}  {' '.join(map(hex, np.ravel(bits)))}" for label, bits in rows.items()
        )
        return [f"{heading} D{show_index(index)}:", *lines]


def _digest(values: Array) -> str:
    return fingerprint([values.tobytes()])[:DIGEST_LENGTH]


def compare_matrices_with_gpu(
    case: MatrixCase, cpu: Device, gpu: Device, seed: int
) -> Outcome | None:
    """None if the GPU lacks the instruction."""
    if not probes.runs_on(case.mnemonic, gpu.capability):
        return None
    try:
        run = MatrixRun(case, cpu, seed)
        theirs = run.on(gpu)
    except KernelFault as error:
        return Outcome(case.id, "unexplained", str(error))
    except Exception as error:
        return blocked(case.id, "one of the devices", error)
    differing = np.flatnonzero(run.ours != theirs)
    samples = [(int(at), int(theirs.flat[at])) for at in differing[:SAMPLES]]
    output = RecordedOutput(_digest(theirs), differing.size, samples)
    return run.judge(output)._replace(entry=Entry(case.id, run.key, [output]))


def compare_matrices_with_entry(case: MatrixCase, entry: Entry, cpu: Device, seed: int) -> Outcome:
    try:
        run = MatrixRun(case, cpu, seed)
    except Exception as error:
        return blocked(case.id, "the CPU device", error)
    if run.key != entry.key:
        return Outcome(case.id, "stale", CHANGED)
    if len(entry.outputs) != 1:
        raise UsageError(f"the record's entry for {entry.id} is damaged")
    return run.judge(entry.outputs[0])
