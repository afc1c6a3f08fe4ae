"""What the caller of a check asks for and promises."""

from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from gpuops.checker.acceptances import Acceptance
from gpuops.checker.domains import AllowedValues, InputDomain
from gpuops.errors import UsageError
from gpuops.harness.run import output_names
from gpuops.harness.shapes import Point, Shapes, ShapeSpace, element_count
from gpuops.numerics.dtypes import BFLOAT16, DType, float_info, is_float
from gpuops.numerics.tolerance import Tolerance
from gpuops.signatures.conditions import parse_conditions
from gpuops.signatures.formulas import Known
from gpuops.signatures.space import SignatureSpace

MAX_CASE_ELEMENTS = 1 << 26
OFFSETS = ("offset", "offset8")
STRIDED = ("padded", "sliced", "transposed", "reversed", "broadcast")
FLOAT16, TF32 = "float16", "tf32"  # the precisions of tensor cores, with 10 fraction bits each
_MODEST = (5, 35)


@dataclass(frozen=True)
class CheckOptions:
    dtypes: tuple[DType, ...]
    space: ShapeSpace
    outputs: tuple[DType, ...] | None
    layouts: tuple[str, ...]
    inplace: bool
    updates: dict[int, int]  # from an output's position to that of the input which it is
    output_init: float | None
    deterministic: bool
    domains: tuple[InputDomain, ...]
    tolerance: Tolerance
    has_default_tolerance: bool
    waived: frozenset[str]
    ftz: bool | None  # None until the kernels' own options are known
    strict: bool = True  # what a kernel merely assumes fails it
    precision: DType | None = None
    arrays: str | None = None  # the library whose arrays the launcher takes
    allows_tf32: bool = False  # the one precision that is no dtype
    where: tuple[str, ...] = ()
    contracts: tuple[str, ...] = ()  # further conditions, outside which the kernel has failed
    from_shell: bool = field(default=False, repr=False)  # advice then names flags
    from_table: bool = field(default=False, repr=False)  # or keys of pyproject.toml
    acceptances: tuple[Acceptance, ...] = ()

    @property
    def sized(self) -> SignatureSpace | None:
        """The space, if it is a signature's."""
        return self.space if isinstance(self.space, SignatureSpace) else None

    @cached_property
    def names(self) -> list[str]:
        if self.sized:
            return [operand.name for operand in self.sized.signature.inputs]
        count = len(self.dtypes)
        return list("xyz"[:count]) if count <= 3 else [f"in{i}" for i in range(count)]

    def output_names(self, count: int) -> list[str]:
        signature = self.sized and self.sized.signature
        return [output.name for output in signature.outputs] if signature else output_names(count)

    @cached_property
    def scalars(self) -> list[int]:
        """The positions of the inputs that are passed by value."""
        inputs = self.sized.signature.inputs if self.sized else ()
        return [position for position, operand in enumerate(inputs) if operand.extents is None]

    @cached_property
    def tensors(self) -> list[int]:
        return [position for position in range(len(self.dtypes)) if position not in self.scalars]

    @cached_property
    def float_tensors(self) -> list[int]:
        return [position for position in self.tensors if is_float(self.dtypes[position])]

    @cached_property
    def modest_shapes(self) -> Shapes:
        """For trying out the reference and the launcher."""
        if self.sized:
            return self.sized.shapes(self.modest_point)
        cases = self.space.like(_MODEST) or self.space.sweep()
        if not (found := list(filter(element_count, cases))):
            raise UsageError("no case has elements and is within max_elements")
        return max(found, key=element_count)

    @cached_property
    def modest_point(self) -> Point:
        return self.space.point_like(_MODEST)

    def flushes(self, dtype: DType) -> bool:
        """Flush-to-zero reaches only what has float32's range."""
        by_flag = bool(self.ftz) and dtype in (np.float32, BFLOAT16)
        return is_float(dtype) and (by_flag or "subnormals" in self.waived)

    def allows(self, precision: str | None) -> bool:
        """Whether that precision of a tensor core is declared, or one that is as coarse."""
        if precision is None or (precision == TF32 and self.allows_tf32):
            return True
        return self.precision is not None and float_info(self.precision).nmant <= 10

    def declaring(self, precision: str) -> "CheckOptions":
        if precision == TF32:
            return replace(self, allows_tf32=True)
        return replace(self, precision=np.dtype(precision))

    def domain(self, position: int, known: Known) -> AllowedValues:
        """`known` has the dimensions, and the scalars before this input."""
        dtype, name, given = self.dtypes[position], self.names[position], self.domains[position]
        waived = self.waived | ({"subnormals"} if self.flushes(dtype) else set())
        if not self.sized:
            return AllowedValues(name, dtype, given, waived)
        if name in self.sized.names:
            return AllowedValues(name, dtype, (known[name], known[name]), frozenset())
        rule = self.sized.conditions.of_values.get(name)
        return AllowedValues(name, dtype, given, waived, position in self.scalars, rule, known)

    def narrowed(self, *conditions: str) -> "CheckOptions":
        assert self.sized
        contracts = (*self.contracts, *conditions)
        parsed = parse_conditions((*self.where, *contracts), self.sized.signature)
        return replace(self, contracts=contracts, space=self.sized.narrowed(parsed))

    def spell(self, name: str, value: object, quoted: bool = True) -> str:
        """An argument, as the caller would write it."""
        if self.from_table:
            key, text = name.replace("_", "-"), f'"{value}"' if quoted else value
            return f"{value} = true" if name == "layouts" else f"{key} = {text}"
        if not self.from_shell:
            return f'{name}="{value}"' if quoted else f"{name}={value}"
        if name == "layouts":
            return f"--{value}"
        return f"--{name.replace('_', '-')} " + (f'"{value}"' if name == "where" else str(value))

    def spell_where(self, *conditions: str) -> str:
        """The flag can be given again, and the argument cannot."""
        return self.spell("where", ", ".join([*self.where * (not self.from_shell), *conditions]))
