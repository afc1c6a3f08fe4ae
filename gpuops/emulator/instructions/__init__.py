"""What each PTX instruction does, one module for each group. Importing them fills the table."""

from gpuops.emulator.instructions import (  # noqa: F401
    atomics,
    bits,
    calls,
    comparison,
    control,
    conversion,
    floats,
    integers,
    memory,
    synchronisation,
    video,
)
