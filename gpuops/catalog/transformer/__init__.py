"""Attention, rotary embeddings and the loss."""

from gpuops.catalog.transformer.attention.declaration import ATTENTION
from gpuops.catalog.transformer.cross_entropy import CROSS_ENTROPY
from gpuops.catalog.transformer.rope import ROPE

OPERATORS = (ATTENTION, ROPE, CROSS_ENTROPY)
