"""One case: an operator with its dtypes, shapes, layout, data and attributes."""

import keyword
import re
import zlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np

from gpuops.core.spec import TensorSpec
from gpuops.core.tensor import Tensor
from gpuops.harness.data import Data
from gpuops.harness.layouts import stored_shape
from gpuops.harness.shapes import Shapes
from gpuops.numerics.distributions import generator
from gpuops.numerics.dtypes import NAMES, Array, DType
from gpuops.opdef.op import Op
from gpuops.opdef.operator import Operator
from gpuops.opdef.plan import Plan
from gpuops.opdef.templated import Templated
from gpuops.validation.data import treats_inputs_alike
from gpuops.validation.tiers import Attrs

_MAX_ROUNDS = 512


@dataclass(frozen=True)
class Case:
    operator: Operator
    dtypes: tuple[DType, ...]
    shapes: Shapes
    data: Data
    attrs: Attrs
    tied: Attrs = ()  # attributes that go with these shapes, and override the others
    layout: str = "contiguous"
    laid_out: str | None = None  # the one input, or "out", with that layout; None for all
    in_place: str | None = None  # the input that is the output too
    index_bits: int | None = None
    followed_by: "Case | None" = None  # runs the plan twice, and then that case
    gradient_of: str | None = None  # checks this input's gradient, and not the result
    is_coarse: bool = False  # only for gross errors, on data that may be far from smooth

    @cached_property
    def dtype(self) -> DType:
        return self.operator.dtype_for(self.dtypes)

    @cached_property
    def op(self) -> Op:
        return Op(self.operator, self.given_attrs)

    @property
    def given_attrs(self) -> dict[str, object]:
        return dict(self.attrs + self.tied)

    @property
    def specs(self) -> list[TensorSpec]:
        return list(map(TensorSpec, self.shapes, self.dtypes))

    @cached_property
    def output_specs(self) -> tuple[TensorSpec, ...]:
        return self.operator.infer(self.specs, self.op.attrs)

    @property
    def is_swappable(self) -> bool:
        """Whether the operator takes the two inputs in the other order as well."""
        operator = self.operator
        if [declared.dtypes for declared in operator.inputs] != [(), ()]:
            return False
        takes_the_shapes = operator.shapes == "broadcast" or self.shapes[0] == self.shapes[1]
        return operator.commutative or (takes_the_shapes and treats_inputs_alike(operator))

    def configure(self, inputs: Sequence[Tensor], outputs: Sequence[Tensor]) -> Plan:
        """Of the operator, or of the gradient that the case checks."""
        if not self.gradient_of:
            return self.op.configure(*inputs, out=outputs)
        gradients = self.operator.gradients_for(self.specs, self.op.attrs)
        gradient = gradients[self.operator.input_names.index(self.gradient_of)]
        assert gradient
        return Plan(gradient, self.op.attrs, inputs, outputs)

    def layout_of(self, name: str) -> str:
        return self.layout if self.laid_out in (None, name) else "contiguous"

    @cached_property
    def id(self) -> str:
        """Names the case on the command line, with no need of quotes, and seeds its data."""
        pairs = zip(self.operator.inputs, self.dtypes, strict=True)
        dtypes = [self.dtype, *(dtype for declared, dtype in pairs if declared.dtypes)]
        layout = f"{self.laid_out}={self.layout}" if self.laid_out else self.layout
        parts = [
            self.operator.name,
            "+".join(NAMES[dtype] for dtype in dtypes),
            ",".join("x".join(map(str, shape)) or "scalar" for shape in self.shapes),
            f"out={self.in_place}" if self.in_place else layout,
            self.data.label,
            *(f"{name}={_label(value)}" for name, value in self.given_attrs.items()),
            f"index{self.index_bits}" if self.index_bits else "",
            "repeat" if self.followed_by else "",
            f"grad:{self.gradient_of}" if self.gradient_of else "",
        ]
        return "/".join(filter(None, parts))

    def draw(self, seed: int) -> dict[str, Array]:
        """The inputs. They depend on the seed, the id and their positions, and on nothing else."""
        return next(self.draws(seed))

    def draws(self, seed: int) -> Iterator[dict[str, Array]]:
        """More than one where the shapes are too small to hold a whole table of values."""
        names = self.operator.input_names
        stored = list(map(stored_shape, self.shapes, map(self.layout_of, names)))
        for batch in self.data.rounds(partial(generator, seed, self.id), stored, _MAX_ROUNDS):
            if isinstance(self.operator, Templated) and self.operator.fit:
                batch = list(self.operator.fit(*batch, shapes=self.shapes, **self.op.attrs))
            yield dict(zip(names, map(np.broadcast_to, batch, self.shapes), strict=True))


def _label(value: object) -> str:
    """A value as it is where that is short and plain, and otherwise its checksum."""
    text = repr(value)
    if isinstance(value, tuple) and all(isinstance(item, int | float) for item in value):
        text = "".join(f"{item}," for item in value) or ","
    elif isinstance(value, tuple) and all(isinstance(item, tuple) for item in value):
        text = "+".join(_label(item).rstrip(",") for item in value)
    elif isinstance(value, str) and value.isidentifier() and not keyword.iskeyword(value):
        text = value  # "None" keeps its quotes
    elif isinstance(value, np.dtype):
        text = str(value)
    is_plain = re.fullmatch(r"[\w.,+-]{1,32}", text, re.ASCII)
    return text if is_plain else f"{zlib.crc32(ascii(value).encode()):08x}"
