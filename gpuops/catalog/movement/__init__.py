"""Data movement."""

from gpuops.catalog.movement import (
    formats,
    joining,
    padding,
    rearranging,
    scattering,
    summing,
    taking,
)

OPERATORS = (
    *rearranging.OPERATORS,
    *joining.OPERATORS,
    summing.ADD_N,
    taking.TAKE,
    scattering.SCATTER_ADD,
    padding.PAD,
    formats.REFORMAT,
)
