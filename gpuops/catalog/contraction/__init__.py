"""Contractions and windows."""

from gpuops.catalog.contraction.convolution import CONV2D
from gpuops.catalog.contraction.matmul import MATMUL
from gpuops.catalog.contraction.pooling import AVG_POOL2D, MAX_POOL2D
from gpuops.catalog.contraction.scaled_matmul import SCALED_MATMUL

OPERATORS = (MATMUL, SCALED_MATMUL, CONV2D, MAX_POOL2D, AVG_POOL2D)
