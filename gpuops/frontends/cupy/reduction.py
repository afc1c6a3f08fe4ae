"""`cupy.ReductionKernel`."""

import math
from typing import Any

from numpy.lib.array_utils import normalize_axis_tuple

from gpuops.core.geometry import MAX_GRID_X, power_of_two
from gpuops.frontends.cupy import operands
from gpuops.frontends.cupy.raw import launch

_MAX_THREADS = 512  # CuPy's, so that a long sum is as accurate as there
_TERMS_A_THREAD = 8  # at least, since each thread costs the emulator a wait at each barrier


class ReductionKernel(operands.GeneratedKernel):
    __module__ = "cupy"

    def __init__(
        self,
        in_params: str,
        out_params: str,
        map_expr: str,
        reduce_expr: str,
        post_map_expr: str,
        identity: object,
        name: str = "reduce_kernel",
        reduce_type: str | None = None,
        reduce_dims: bool = True,
        preamble: str = "",
        options: tuple[str, ...] = (),
    ) -> None:
        super().__init__(name, in_params, out_params)
        self.map_expr, self.reduce_expr, self.post_map_expr = map_expr, reduce_expr, post_map_expr
        self.identity = "" if identity is None else str(identity)
        self.reduce_type = reduce_type or self.out_params[0].ctype
        self.reduce_dims, self.preamble, self.options = reduce_dims, preamble, options

    def __call__(
        self,
        *args: Any,
        out: Any = None,
        axis: Any = None,
        keepdims: bool = False,
        stream: object = None,
    ) -> Any:
        """As in CuPy, only the first output is returned."""
        args += (out,) * (out is not None)
        passed = self._pair_up(args)
        inputs, types = passed[: self.nin], operands.decide_types(self.params, passed)
        if (shape := operands.broadcast_shape(inputs)) is None:
            raise ValueError(f"kernel {self.name!r} needs an input array that is not raw")
        every = range(len(shape))
        reduced = sorted(every if axis is None else normalize_axis_tuple(axis, len(shape)))
        kept = [own for own in every if own not in reduced]
        out_shape = tuple(1 if i in reduced else shape[i] for i in (every if keepdims else kept))
        outputs = operands.outputs_for(self.out_params, passed[self.nin :], types, out_shape)
        result, count = outputs[0].value, math.prod(out_shape)
        if not count:
            return result
        terms = math.prod(shape) // count
        if not (self.identity or terms):
            raise ValueError(f"kernel {self.name!r} has no identity, so it cannot reduce nothing")
        if reduced + kept != list(every) and any(parameter.raw for parameter in self.in_params):
            raise NotImplementedError("with a raw input, CuPy reduces only the leading axes")

        inputs, shape = operands.arranged(inputs, shape, reduced + kept, self.reduce_dims)
        outputs, out_shape = operands.arranged(
            outputs, out_shape, range(len(out_shape)), self.reduce_dims
        )
        interface = operands.Interface(inputs + outputs, types, _in_ind=shape, _out_ind=out_shape)
        kernel = interface.kernel(
            *("reduction.cu", self.name, self.options),
            preamble=self.preamble,
            max_threads=_MAX_THREADS,
            reduce_type=self.reduce_type,
            identity=self.identity,
            inputs=operands.elements(inputs, "_in_ind"),
            outputs=operands.elements(outputs, "_out_ind"),
            map=self.map_expr,
            reduce=self.reduce_expr,
            post_map=self.post_map_expr,
        )
        threads = min(power_of_two(terms // _TERMS_A_THREAD, 2), _MAX_THREADS)
        launch(kernel, (min(count, MAX_GRID_X),), (threads,), interface.arguments)
        return result
