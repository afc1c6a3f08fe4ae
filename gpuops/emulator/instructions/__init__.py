"""What each PTX instruction does, one module for each group. Importing them fills the table.

To add an instruction, write a function of `ctx` under `@lowers("opcode")` in its group's module.
It claims each modifier (`ctx.choice`), reads its operands (`ctx.sources`) and calls `ctx.write`.
"""

from gpuops.emulator.instructions import (  # noqa: F401
    approximations,
    async_copies,
    atomics,
    bits,
    bulk_copies,
    calls,
    clusters,
    comparison,
    control,
    conversion,
    floats,
    integers,
    matrices,
    mbarriers,
    memory,
    synchronisation,
    video,
    warpgroup_matrices,
)
