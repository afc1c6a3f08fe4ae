"""The operators in PyTorch. Importing this raises ImportError where it has no GPU to run on."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import torch
from torch.nn import functional
from torch.nn.attention import SDPBackend, sdpa_kernel

from gpuops.catalog import BUILT_IN, REGISTRY
from gpuops.numerics.dtypes import BFLOAT16
from gpuops.opdef.elementwise import Elementwise
from gpuops.validation.case import Case

if not torch.cuda.is_available():
    raise ImportError("PyTorch is installed without CUDA")
torch.set_float32_matmul_precision("highest")  # no TF32

VERSION = str(torch.__version__)


def _flash_attention(q: Any, k: Any, v: Any, causal: bool, scale: float | None) -> Any:
    with sdpa_kernel(SDPBackend.FLASH_ATTENTION):
        return functional.scaled_dot_product_attention(q, k, v, is_causal=causal, scale=scale)


_FUNCTIONS: dict[str, Callable[..., Any]] = {
    "select": lambda cond, x, y: torch.where(cond[(..., *[None] * (x.ndim - cond.ndim))], x, y),
    "equal": torch.eq,
    "bitwise_invert": torch.bitwise_not,
    "prelu": lambda x, y: torch.where(x > 0, x, x * y),
    "sum": lambda x, axis, **_: torch.sum(x, axis),
    "max": lambda x, axis, **_: torch.amax(x, axis),
    "softmax": lambda x, axis: torch.softmax(x, axis),
    "layer_norm": lambda x, w, b, eps: functional.layer_norm(x, w.shape, w, b, eps),
    "cos_sim": lambda x, y, eps, **_: functional.cosine_similarity(x, y, -1, eps),
    "matmul": lambda a, b, **_: torch.matmul(a, b),
    "attention": _flash_attention,
}


def torch_function(case: Case) -> Callable[..., Any] | None:
    name = case.operator.name
    if name in _FUNCTIONS and REGISTRY.find(name) in BUILT_IN:  # a user may have taken the name
        return partial(_FUNCTIONS[name], **case.op.attrs)
    if not isinstance(case.operator, Elementwise) or case.operator.attrs:
        return None
    return getattr(torch, name, None) or getattr(functional, name, None)


def as_tensors(arrays: Sequence[Any]) -> list[Any]:
    """bfloat16 goes as its bits, which any CuPy can export."""
    return [
        torch.from_dlpack(array.view("int16")).view(torch.bfloat16)
        if array.dtype == BFLOAT16
        else torch.from_dlpack(array)
        for array in arrays
    ]


def release() -> None:
    torch.cuda.empty_cache()
