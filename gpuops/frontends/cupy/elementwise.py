"""`cupy.ElementwiseKernel`."""

import math
from typing import Any

from gpuops.core.geometry import MAX_GRID_X, ceil_divide
from gpuops.frontends.cupy import operands
from gpuops.frontends.cupy.raw import launch


class ElementwiseKernel(operands.GeneratedKernel):
    __module__ = "cupy"

    def __init__(
        self,
        in_params: str,
        out_params: str,
        operation: str,
        name: str = "kernel",
        reduce_dims: bool = True,
        preamble: str = "",
        no_return: bool = False,
        return_tuple: bool = False,
        *,
        options: tuple[str, ...] = (),
        loop_prep: str = "",
        after_loop: str = "",
    ) -> None:
        super().__init__(name, in_params, out_params)
        if any(parameter.name == "i" for parameter in self.params):
            raise ValueError("i is the loop's index, so no parameter can have that name")
        self.operation, self.preamble, self.reduce_dims = operation, preamble, reduce_dims
        self.no_return, self.return_tuple = no_return, return_tuple
        self._options, self._around = options, {"loop_prep": loop_prep, "after_loop": after_loop}

    def __call__(
        self, *args: Any, size: int = -1, stream: object = None, block_size: int = 128
    ) -> Any:
        passed = self._pair_up(args)
        if block_size <= 0:
            raise ValueError(f"block_size must be above 0, not {block_size}")
        shape, has_size = operands.broadcast_shape(passed), size != -1
        if has_size == (shape is not None):
            problem = "Specified 'size' cannot be used" if has_size else "Loop size is undecided"
            raise ValueError(f"{problem}. Give size if, and only if, all of the arrays are raw")
        shape = (int(size),) if shape is None else shape
        types = operands.decide_types(self.params, passed)
        outputs = operands.outputs_for(self.out_params, passed[self.nin :], types, shape, has_size)
        if count := math.prod(shape):
            passed, shape = operands.arranged(
                [*passed[: self.nin], *outputs], shape, range(len(shape)), self.reduce_dims
            )
            interface = operands.Interface(passed, types, _ind=shape)
            kernel = interface.kernel(
                *("elementwise.cu", self.name, self._options),
                preamble=self.preamble,
                elements=operands.elements(passed, "_ind"),
                operation=self.operation,
                **self._around,
            )
            blocks = min(ceil_divide(count, block_size), MAX_GRID_X)
            launch(kernel, (blocks,), (min(block_size, count),), interface.arguments)
        results = tuple(output.value for output in outputs)
        if self.no_return:
            return None
        return results if self.return_tuple or self.nout != 1 else results[0]
