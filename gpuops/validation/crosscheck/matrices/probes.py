"""Runs one matrix instruction on any device. Elements are given and returned as their bits."""

import re
from functools import cache
from typing import NamedTuple, cast

import jinja2
import numpy as np

from gpuops.core.kernel import Kernel
from gpuops.core.spec import TensorSpec
from gpuops.devices.protocol import Device
from gpuops.emulator.native.abi import WARP_SIZE
from gpuops.emulator.ptx.least_targets import least_target
from gpuops.emulator.targets import A100
from gpuops.emulator.tensor_cores.forms import MatrixProduct, MatrixTransfer, matrix_form
from gpuops.emulator.tensor_cores.fragments import Fragment, Indices
from gpuops.harness.run import GuardedRun
from gpuops.numerics.dtypes import Array

_WMMA_PITCH = 32  # bytes, a multiple of which aligns every line


class ProbeOperand(NamedTuple):
    """In memory it is `lines` of `pitch` bytes for each warp: a line to a lane, or wmma's tile."""

    name: str
    fragment: Fragment
    transfer: str = ""  # the wmma instruction that loads or stores it

    def positions(self) -> tuple[Indices, Indices]:
        """Rows and columns, by line and then along it."""
        if not self.transfer:
            return self.fragment.positions()
        form = cast(MatrixTransfer, matrix_form(self.transfer))
        line, along = np.indices((form.lines, form.line_length))
        return (along, line) if form.by_columns else (line, along)

    @property
    def lines(self) -> int:
        return len(self.positions()[0])

    @property
    def pitch(self) -> int:
        size = len(self.positions()[0].T) * self.fragment.bits // 8
        return size + (-size % _WMMA_PITCH if self.transfer else 0)

    @property
    def stride(self) -> int:
        return 8 * self.pitch // self.fragment.bits

    def pack(self, matrices: Array) -> Array:
        elements = matrices.astype(np.uint64)[:, *self.positions(), None]
        bits = (elements >> np.arange(self.fragment.bits, dtype=np.uint64) & 1).astype(np.uint8)
        lines = np.packbits(bits.reshape(*bits.shape[:2], -1), axis=-1, bitorder="little")
        return np.pad(lines, ((0, 0), (0, 0), (0, self.pitch - lines.shape[-1])))

    def unpack(self, lines: Array) -> Array:
        rows, columns = self.positions()
        matrices = np.empty((len(lines), self.fragment.rows, self.fragment.columns), lines.dtype)
        matrices[:, rows, columns] = lines[..., : rows.shape[1]]
        return matrices


def least_capability(mnemonic: str) -> int:
    return max(least_target(mnemonic), A100.capability)


def product_form(mnemonic: str) -> MatrixProduct:
    return cast(MatrixProduct, matrix_form(mnemonic))


def _operands(mnemonic: str) -> list[ProbeOperand]:
    form = product_form(mnemonic)
    operands = [ProbeOperand(*pair) for pair in zip("abcd", form[:4], strict=True)]
    if not form.is_wmma:
        return operands
    (shape,), majors = re.findall(r"m\d+n\d+k\d+", mnemonic), re.findall(r"row|col", mnemonic)
    return [
        operand._replace(
            transfer=f"wmma.{'store' if operand.name == 'd' else 'load'}.{operand.name}"
            f".sync.aligned.{major}.{shape}.global.{operand.fragment.type}"
        )
        for operand, major in zip(operands, [*majors, *reversed(majors)], strict=True)
    ]


@cache
def _templates() -> jinja2.Environment:
    return jinja2.Environment(loader=jinja2.PackageLoader(__name__, "."))


@cache
def probe_kernel(mnemonic: str) -> Kernel:
    form, values = matrix_form(mnemonic), dict[str, object](mnemonic=mnemonic)
    if isinstance(form, MatrixProduct):
        name, values["operands"] = "product", _operands(mnemonic)
    else:
        name, values["count"] = "movement", form[0].registers
    template = _templates().get_template(f"{name}.ptx.jinja")
    return Kernel.from_ptx(template.render(values, capability=least_capability(mnemonic)), "probe")


def _run(mnemonic: str, device: Device, inputs: list[Array], out: TensorSpec, warps: int) -> Array:
    run = GuardedRun(device)
    for position, values in enumerate(inputs):
        run.add_input(f"in{position}", values)
    run.add_output("out", out)
    tensors = [*run.inputs.values(), run.outputs["out"]]
    result = run.launch(lambda: probe_kernel(mnemonic)((warps,), (WARP_SIZE,), tensors))
    return result.outputs["out"].values


def multiply(mnemonic: str, device: Device, a: Array, b: Array, c: Array) -> Array:
    """From `a[warp, m, k]`, `b[warp, n, k]` and `c[warp, m, n]`."""
    *sources, d = _operands(mnemonic)
    inputs = [operand.pack(values) for operand, values in zip(sources, (a, b, c), strict=True)]
    out = TensorSpec((len(c), d.lines, d.stride), f"u{d.fragment.bits // 8}")
    return d.unpack(_run(mnemonic, device, inputs, out, len(c)))


def move(mnemonic: str, device: Device, elements: Array, rows: Array) -> Array:
    """From `elements[lane, 8]` of 16 bits, by lane: its registers, and its row of shared memory."""
    inputs: list[Array] = [elements.astype(np.uint16), rows.astype(np.uint32)]
    return _run(mnemonic, device, inputs, TensorSpec((WARP_SIZE, 2, 8), np.uint16), warps=1)
