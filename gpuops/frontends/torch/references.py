"""A PyTorch function as the reference of a check."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
import torch

from gpuops.frontends.torch.interception import Interception

# NumPy's word for what these operators do, where a check wants to know.
_ORDER = "amax amin clamp clamp_max clamp_min cummax cummin fmax fmin hardtanh max maximum min"
_DIVIDE = "_safe_softmax _scaled_dot_product_flash_attention_for_cpu _softmax div mean reciprocal"
_UFUNCS = dict.fromkeys(f"{_ORDER} minimum relu max_pool2d_with_indices".split(), "maximum")
_UFUNCS |= dict.fromkeys(f"{_DIVIDE} avg_pool2d".split(), "divide")


class TorchReference:
    """It takes and gives NumPy's arrays, and the function gets tensors on the CPU."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self._function = function

    def __call__(self, *arguments: Any) -> Any:
        tensors = [
            torch.from_numpy(np.array(x, order="C")) if isinstance(x, np.ndarray) else x
            for x in arguments
        ]
        default = torch.get_default_dtype()
        torch.set_default_dtype(torch.float64)  # for what it makes itself, such as a table
        try:
            result = self._function(*tensors)
        finally:
            torch.set_default_dtype(default)
        return (
            tuple(map(_on_host, result)) if isinstance(result, tuple | list) else _on_host(result)
        )

    @contextmanager
    def watched(self, note: Callable[[str, Any], object]) -> Iterator[None]:
        """`note` gets the name and the result of each operator."""

        def run(operator: Any, arguments: tuple[Any, ...], keywords: dict[str, Any]) -> Any:
            result, name = operator(*arguments, **keywords), operator.overloadpacket.__name__
            seen.extend((name, y) for y in (result if isinstance(result, tuple) else [result]))
            return result

        seen: list[tuple[str, Any]] = []
        with Interception(run):
            yield
        for name, result in seen:
            note(_UFUNCS.get(name.removesuffix("_"), name), _on_host(result))


def _on_host(result: Any) -> Any:
    if not isinstance(result, torch.Tensor):
        return result
    return (result.double() if result.is_floating_point() else result).numpy(force=True)
