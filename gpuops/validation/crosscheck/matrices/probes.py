"""Runs one matrix instruction on any device. Elements are given and returned as their bits."""

import re
from functools import cache
from typing import NamedTuple, cast

import jinja2
import numpy as np

from gpuops.core.kernel import Kernel
from gpuops.core.spec import TensorSpec
from gpuops.devices.protocol import Device
from gpuops.emulator.native.abi import WARP_SIZE, WARPGROUP_SIZE
from gpuops.emulator.ptx.least_targets import least_target
from gpuops.emulator.targets import A100
from gpuops.emulator.tensor_cores.forms import (
    MatrixProduct,
    MatrixTransfer,
    matrix_form,
    warpgroup_product,
)
from gpuops.emulator.tensor_cores.fragments import Fragment, Indices
from gpuops.harness.run import GuardedRun
from gpuops.numerics.dtypes import Array
from gpuops.validation.crosscheck.matrices.mnemonics import ARRANGEMENTS
from gpuops.validation.crosscheck.matrices.shared_layouts import SharedLayout

_WGMMA_WARPS = WARPGROUP_SIZE // WARP_SIZE
_WMMA_PITCH = 32  # bytes, a multiple of which aligns every line


class ProbeOperand(NamedTuple):
    """In memory it is `lines` of `pitch` bytes for each block: one a thread, or a tile's rows."""

    name: str
    fragment: Fragment
    transfer: str = ""  # the wmma instruction that loads or stores it
    layout: SharedLayout | None = None  # in which a wgmma finds it

    def positions(self) -> tuple[Indices, Indices]:
        """Rows and columns, by line and then along it."""
        if self.layout:
            rows, columns = np.indices((self.fragment.rows, self.fragment.columns))
            return rows, columns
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
        if self.layout:
            return self.layout.image(self.fragment, lines)
        return np.pad(lines, ((0, 0), (0, 0), (0, self.pitch - lines.shape[-1])))

    def unpack(self, lines: Array) -> Array:
        rows, columns = self.positions()
        matrices = np.empty((len(lines), self.fragment.rows, self.fragment.columns), lines.dtype)
        matrices[:, rows, columns] = lines[..., : rows.shape[1]]
        return matrices


def least_capability(mnemonic: str) -> int:
    return max(least_target(mnemonic), A100.capability)


def runs_on(mnemonic: str, capability: int) -> bool:
    """Later cards than Hopper have no wgmma."""
    least = least_capability(mnemonic)
    return capability == least if mnemonic in ARRANGEMENTS else capability >= least


def product_form(mnemonic: str) -> MatrixProduct:
    if mnemonic not in ARRANGEMENTS:
        return cast(MatrixProduct, matrix_form(mnemonic))
    share = warpgroup_product(mnemonic).of_warp()
    a, sums = share.a.stacked(_WGMMA_WARPS), share.d.stacked(_WGMMA_WARPS)
    return share._replace(a=a, c=sums, d=sums)


def _operands(mnemonic: str) -> list[ProbeOperand]:
    form = product_form(mnemonic)
    operands = [ProbeOperand(*pair) for pair in zip("abcd", form[:4], strict=True)]
    if how := ARRANGEMENTS.get(mnemonic):
        a, b, *sums = operands
        return [a._replace(layout=how.a), b._replace(layout=how.b), *sums]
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


def _wgmma_constants(mnemonic: str) -> list[int]:
    form, how = warpgroup_product(mnemonic), ARRANGEMENTS[mnemonic]
    transposes = [int(layout.is_transposed) for layout in (how.a, how.b) if layout]
    scales = how.scales if form.d_type != "s32" else ()
    return [int(how.accumulates), *scales, *transposes * form.can_transpose]


@cache
def _templates() -> jinja2.Environment:
    return jinja2.Environment(loader=jinja2.PackageLoader(__name__, "."))


@cache
def probe_kernel(mnemonic: str) -> Kernel:
    values = dict[str, object](mnemonic=mnemonic)
    if mnemonic in ARRANGEMENTS:
        name, values["operands"] = "warpgroup_product", _operands(mnemonic)
        values["constants"] = _wgmma_constants(mnemonic)
    elif isinstance(form := matrix_form(mnemonic), MatrixProduct):
        name, values["operands"] = "product", _operands(mnemonic)
    else:
        name, values["count"] = "movement", form[0].registers
    template = _templates().get_template(f"{name}.ptx.jinja")
    return Kernel.from_ptx(template.render(values, capability=least_capability(mnemonic)), "probe")


def _run(mnemonic: str, device: Device, inputs: list[Array], out: TensorSpec, blocks: int) -> Array:
    run = GuardedRun(device)
    for position, values in enumerate(inputs):
        run.add_input(f"in{position}", values)
    run.add_output("out", out)
    tensors = [*run.inputs.values(), run.outputs["out"]]
    threads = WARPGROUP_SIZE if mnemonic in ARRANGEMENTS else WARP_SIZE
    result = run.launch(lambda: probe_kernel(mnemonic)((blocks,), (threads,), tensors))
    return result.outputs["out"].values


def multiply(mnemonic: str, device: Device, a: Array, b: Array, c: Array) -> Array:
    """From `a[block, m, k]`, `b[block, n, k]` and `c[block, m, n]`."""
    *sources, d = _operands(mnemonic)
    inputs = [operand.pack(values) for operand, values in zip(sources, (a, b, c), strict=True)]
    out = TensorSpec((len(c), d.lines, d.stride), f"u{d.fragment.bits // 8}")
    return d.unpack(_run(mnemonic, device, inputs, out, len(c)))


def move(mnemonic: str, device: Device, elements: Array, rows: Array) -> Array:
    """From `elements[lane, 8]` of 16 bits, by lane: its registers, and its row of shared memory."""
    inputs: list[Array] = [elements.astype(np.uint16), rows.astype(np.uint32)]
    return _run(mnemonic, device, inputs, TensorSpec((WARP_SIZE, 2, 8), np.uint16), blocks=1)
