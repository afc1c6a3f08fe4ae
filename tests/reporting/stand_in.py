"""A stand-in for a GPU. It is NOT one: it is the CPU device, running PTX that was altered.

Loaded with `--load`, it answers to `cuda`. STAND_IN names the alterations, separated by commas, and
STAND_IN_FOR the CPU device that is altered.
"""

import os
import re
from dataclasses import replace

import numpy as np

import gpuops
from gpuops.devices import discovery
from gpuops.devices.cpu import CpuDevice, CpuModule
from gpuops.emulator.module import LoadedProgram

# Moves a normal float32 by a ULP, one way or the other, as approximate hardware may.
ONE_ULP = r"""\g<0> { .reg .b32 %step; .reg .pred %normal;
    abs.f32 %step, \1; setp.gt.f32 %normal, %step, 0f00800000;
    setp.lt.and.f32 %normal, %step, 0f7F000000, %normal;
    and.b32 %step, \1, 0x3FF; setp.ne.and.b32 %normal, %step, 0, %normal;
    and.b32 %step, \1, 2; sub.s32 %step, %step, 1; @%normal add.s32 \1, \1, %step; }"""
ALTERATIONS = {
    "approximates": (r"\b\w+\.approx(?:\.ftz)?\.f32\s+(%\w+),[^;]*;", ONE_ULP),
    "fuses": (
        r"mul\.f32\s+(%\w+), (%\w+), (%\w+);([^@$]*?)sub\.f32\s+(%\w+), \1, (%\w+);",
        r"\4 neg.f32 \1, \6; fma.rn.f32 \5, \2, \3, \1;",
    ),
    "rounds sums down": (r"\badd\.rn\.f32", "add.rz.f32"),
    "rounds products down": (r"\bmul(\.rn)?\.f32", "mul.rz.f32"),
    "has a bad exp": (r"ex2\.approx[\w.]+\s+(%\w+),[^;]*;", r"\g<0> mul.rn.f32 \1, \1, 1.001;"),
    "has other NaNs": (
        r"\b(?:add\.rn|or)\.[bf]32\s+(%\w+),[^;]*;",
        r"\g<0> { .reg .pred %nan; testp.notanumber.f32 %nan, \1; @%nan mov.b32 \1, 0x7FC00001; }",
    ),
    "writes nothing": (r"\bst\.global[^;]*;", ""),
    "changes its input": (
        r"\bld\.global\.[bf]32\s+%\w+, (\[[^\]]*\]);",
        r"\g<0> st.global.u32 \1, 0;",
    ),
    "keeps a bit less": (r"\bmma\.sync[^;]*;", r"\g<0> and.b32 %d0, %d0, 0xFFFFFFFE;"),
    "faults": (r"\bret;", "trap;"),
}


class StandInModule(CpuModule):
    def __init__(self, program, target, alterations):
        super().__init__(program, target)
        ptx = self.program.ptx
        for name in alterations:
            ptx = re.sub(*ALTERATIONS[name], ptx)
        self._module = LoadedProgram(replace(self.program, ptx=ptx), target)


class StandIn(CpuDevice):
    description = "a stand-in for tests, no GPU"

    def __init__(self, *alterations):
        super().__init__(os.environ.get("STAND_IN_FOR", "cpu"))
        self.name, self.description = "cuda:0", StandIn.description
        self.alterations = alterations

    def load(self, program):
        return StandInModule(program, self.target, self.alterations)


def declare(name, statement, reference, tolerance, options=(), **more):
    """An operator of x and y with a kernel of its own, so that ptxas is free to fuse."""
    kernel = gpuops.Kernel(
        f"""extern "C" __global__ void k(const float* x, const float* y, float* out, int n) {{
            for (int i = threadIdx.x; i < n; i += 32) {{ {statement} }}
        }}""",
        "k",
        options,
    )
    return gpuops.Operator(
        name,
        launch=lambda x, y, out: kernel((1,), (32,), (x, y, out, np.int32(out.size))),
        inputs=["x", "y"],
        shape_rule=lambda x, y: x,
        dtypes=["float32"],
        reference=reference,
        tolerance=tolerance,
        domain=gpuops.uniform(2, 3),
        domain_only=True,
        shapes=[[(200,), (200,)]],
        **more,
    )


if "STAND_IN" in os.environ:
    _stand_in, _open = StandIn(*filter(None, os.environ["STAND_IN"].split(","))), discovery._open
    discovery._open = lambda name: _stand_in if name.startswith("cuda") else _open(name)
