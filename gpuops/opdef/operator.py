"""The declaration of an operator: all that is needed to run it, and to validate it."""

import math
import traceback
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import partial
from inspect import Parameter, Signature, currentframe
from numbers import Real
from typing import Any, Literal, get_args

from gpuops.core.spec import Shape, TensorSpec
from gpuops.errors import DTypeError, InvalidAttributeError, ShapeError, UsageError, suggestion
from gpuops.numerics.arguments import (
    as_dict,
    as_tuple,
    not_none,
    require_flags,
    require_functions,
    require_text,
)
from gpuops.numerics.distributions import Distribution, Joint
from gpuops.numerics.dtypes import DType, as_dtype, is_float
from gpuops.numerics.tolerance import Tolerance
from gpuops.opdef.attributes import Attr, is_list
from gpuops.opdef.gradient import Gradient, NoGradient
from gpuops.opdef.inputs import Input, Setup, as_dtypes, as_name

SHAPE_SETS = ("equal", "broadcast", "flat", "rows")

InputShapes = Sequence[Shape]  # one for each input
ShapeSet = str | Sequence[InputShapes | Setup] | Callable[[Shape], Iterable[InputShapes | Setup]]
Domain = Distribution | Joint | Mapping[str, Distribution]
Examples = Sequence[Mapping[str, Any]]
Precision = Literal["float64", "extended", "compute"]


class Operator:
    """An operator in its general form. See docs/adding-an-operator.md for each argument."""

    def __init__(
        self,
        name: str,
        launch: Callable[..., object] | None = None,
        shape_rule: Callable[..., TensorSpec | Sequence[TensorSpec]] | None = None,
        *,
        prepare: Callable[..., Callable[[], object]] | None = None,
        inputs: Sequence[str | Input],
        dtypes: Iterable[object],
        reference: Callable[..., Any],
        tolerance: Tolerance | Mapping[Any, Tolerance],
        attrs: Mapping[str, Attr] | None = None,
        gradient: object = None,
        domain: Domain | Sequence[Domain] = (),
        domain_only: bool = False,
        kinks: Iterable[float] = (),
        examples: Examples | Callable[[DType], Examples] = (),
        shapes: ShapeSet = "equal",
        strided: bool = False,
        in_place: bool = False,
        commutative: bool = False,
        deterministic: bool = True,
        reference_in: Precision = "float64",
        inputs_at: Callable[..., Sequence[Shape]] | None = None,
        many_outputs: bool = False,
        doc: str = "",
    ) -> None:
        self.name, self.doc = as_name(name), doc
        self._declared_at = _declaring_line()
        self._require((launch is None) != (prepare is None), "give either launch or prepare")
        self._require(
            callable(prepare if launch is None else launch), "the launcher must be a function"
        )
        self._require(callable(reference), "the reference must be a function")
        if not callable(shape_rule):
            raise UsageError(f"{name}: the shape rule must be a function")
        self._require(not isinstance(inputs, str), "inputs must be a list of names")
        inputs, kinks = as_tuple("inputs", inputs), as_tuple("kinks", kinks)
        require_text(**not_none(doc=doc), reference_in=reference_in)
        require_flags(domain_only=domain_only, strided=strided, in_place=in_place)
        require_flags(
            commutative=commutative, deterministic=deterministic, many_outputs=many_outputs
        )
        require_functions(**not_none(inputs_at=inputs_at))
        if not callable(examples):
            examples = () if examples is None else as_tuple("examples", examples)
            self._require(
                all(isinstance(example, Mapping) for example in examples),
                "examples must be a list of dicts, each with values for attributes",
            )
        if not (callable(shapes) or isinstance(shapes, str)):
            shapes = as_tuple("shapes", shapes)
            self._require(
                all(isinstance(entry, Setup) or is_list(entry) for entry in shapes),
                "each of the shapes must be a Setup, or a list with a shape for each input",
            )
        self.shape_rule = shape_rule
        self.prepare = prepare or _deferred(launch)
        self.inputs = tuple(x if isinstance(x, Input) else Input(x) for x in inputs)
        self.input_names = tuple(declared.name for declared in self.inputs)
        self.is_flat = all(x.kind == "tensor" for x in self.inputs)  # see flattening.py
        self.attrs, self.many_outputs = as_dict("attrs", attrs), many_outputs
        self.dtypes = as_dtypes(dtypes)
        self.reference, self.reference_in = reference, reference_in
        self.tolerances = self._tolerances(tolerance)
        self.domains = tuple(domain) if isinstance(domain, Sequence) else (domain,)
        self.domain_only, self.kinks, self.shapes = domain_only, kinks, shapes
        self.examples, self.commutative, self.deterministic = examples, commutative, deterministic
        self.strided, self.in_place, self.inputs_at = strided, in_place, inputs_at
        self._check()
        self._check_data()
        self.gradients = {} if gradient is None else self._gradients(gradient)

    def __repr__(self) -> str:
        return f"<gpuops.{type(self).__name__} {self.name}>"

    def _require(self, condition: object, message: str) -> None:
        if not condition:
            raise UsageError(f"{self.name}: {message}")

    def _tolerances(self, given: Tolerance | Mapping[Any, Tolerance]) -> dict[DType, Tolerance]:
        by_dtype = given if isinstance(given, Mapping) else dict.fromkeys(self.dtypes, given)
        tolerances = {as_dtype(dtype): tolerance for dtype, tolerance in by_dtype.items()}
        for dtype in self.dtypes:
            self._require(
                isinstance(tolerances.get(dtype), Tolerance), f"{dtype} needs a Tolerance"
            )
        return tolerances

    def _check(self) -> None:
        names = [*self.input_names, *map(as_name, self.attrs)]
        self._require(self.dtypes, "it needs at least one dtype")
        self._require(
            any(x.takes_shared_dtype and x.kind != "optional" for x in self.inputs),
            "it needs an input that takes the operator's dtype",
        )
        is_optional = [declared.kind == "optional" for declared in self.inputs]
        self._require(is_optional == sorted(is_optional), "optional inputs must come last")
        self._require(len(set(names)) == len(names), f"the names in {names} must all differ")
        self._require(
            {"out", "device"}.isdisjoint(names),
            "out and device are keywords of every call, so nothing else can have those names",
        )
        self._require(
            all(isinstance(attr, Attr) for attr in self.attrs.values()),
            "each attribute must be an Attr",
        )
        self._require(
            self.reference_in in get_args(Precision),
            f"reference_in is {self.reference_in!r}; "
            + suggestion(self.reference_in, get_args(Precision)),
        )
        self._require(
            not self.commutative or (self.is_flat and [x.dtypes for x in self.inputs] == [(), ()]),
            "only an operator with two inputs of its own dtype can be commutative",
        )

    def _check_data(self) -> None:
        distributions = [declared.domain for declared in self.inputs if declared.domain]
        for domain in self.domains:
            if isinstance(domain, Mapping):
                self._require_inputs("a domain", domain)
                distributions += domain.values()
            elif not isinstance(domain, Joint):
                distributions.append(domain)
        self._require(
            all(isinstance(domain, Distribution) for domain in distributions),
            "a domain must be a distribution, such as gpuops.uniform(1, 5)",
        )
        self._require(
            all(isinstance(kink, Real) and math.isfinite(kink) for kink in self.kinks),
            "kinks must be finite numbers",
        )
        if isinstance(self.shapes, str):
            self._require(
                self.shapes in SHAPE_SETS,
                f"unknown shape set {self.shapes!r}; {suggestion(self.shapes, SHAPE_SETS)}",
            )
            self._require(
                all(declared.kind in ("tensor", "optional") for declared in self.inputs),
                "with a list or a constant input, shapes= must give a Setup for each case",
            )

    def _require_inputs(self, what: str, names: Iterable[str]) -> None:
        for name in names:
            self._require(
                name in self.input_names,
                f"{what} names {name!r}, which is no input; {suggestion(name, self.input_names)}",
            )

    @property
    def float_inputs(self) -> list[str]:
        tensors = [declared for declared in self.inputs if declared.kind != "constant"]
        return [x.name for x in tensors if any(map(is_float, x.dtypes or self.dtypes))]

    def _gradients(self, given: object) -> dict[str, Gradient | NoGradient]:
        rules = given if isinstance(given, Mapping) else dict.fromkeys(self.float_inputs, given)
        self._require_inputs("the gradient", rules)
        for name in self.float_inputs:
            self._require(name in rules, f"{name} needs a gradient, or a NoGradient that says why")
        return {
            name: rule
            if isinstance(rule, NoGradient)
            else gradient_of(self, self.input_names.index(name), self._gradient_launcher(rule))
            for name, rule in rules.items()
        }

    def _gradient_launcher(self, rule: object) -> Callable[..., object]:
        if not callable(rule):
            raise UsageError(f"{self.name}: a gradient is a launcher or a NoGradient, not {rule!r}")
        return rule

    def gradients_for(
        self, inputs: Sequence[TensorSpec], attrs: Mapping[str, Any]
    ) -> list[Gradient | None]:
        """One for each input. Only a float has a gradient, and only through a float result."""
        if not any(is_float(spec.dtype) for spec in self.infer(inputs, attrs)):
            return [None] * len(inputs)
        rules = [
            self.gradients.get(name) if is_float(spec.dtype) else None
            for name, spec in zip(self.input_names, inputs, strict=True)
        ]
        return [rule if isinstance(rule, Gradient) else None for rule in rules]

    def check_arity(self, count: int) -> None:
        if count != len(self.inputs):
            names = ", ".join(self.input_names)
            raise UsageError(f"{self.name}: it takes the inputs ({names}), but got {count}")

    def dtype_for(self, dtypes: Sequence[DType]) -> DType:
        """The dtype that the inputs share, masks and indices aside."""
        self.check_arity(len(dtypes))
        shared: dict[DType, str] = {}  # the first input of each, as a list may hold a thousand
        for declared, dtype in zip(self.inputs, dtypes, strict=True):
            if dtype not in (allowed := declared.dtypes or self.dtypes):
                raise DTypeError(
                    f"{self.name}: {declared.name} cannot be {dtype}; "
                    f"it takes {', '.join(map(str, allowed))}"
                )
            if not declared.dtypes:
                shared.setdefault(dtype, declared.name)
        if len(shared) > 1:
            found = ", ".join(f"{name} is {dtype}" for dtype, name in shared.items())
            raise DTypeError(f"{self.name}: the inputs must share one dtype, but {found}")
        return next(iter(shared))

    def infer(
        self, specs: Sequence[TensorSpec], attrs: Mapping[str, Any]
    ) -> tuple[TensorSpec, ...]:
        """The outputs as the arrays that hold them."""
        return tuple(spec.as_stored() for spec in self.infer_logical(specs, attrs))

    def infer_logical(
        self, specs: Sequence[TensorSpec], attrs: Mapping[str, Any]
    ) -> tuple[TensorSpec, ...]:
        self._require(
            all(isinstance(spec, TensorSpec) for spec in specs), "infer takes TensorSpecs"
        )
        self.dtype_for([spec.dtype for spec in specs])
        try:
            result = self.shape_rule(*specs, **attrs)
        except (ShapeError, DTypeError, InvalidAttributeError) as error:
            raise type(error)(f"{self.name}: {error}") from None
        outputs = tuple(result) if isinstance(result, Sequence) else (result,)
        if not (outputs and all(isinstance(spec, TensorSpec) for spec in outputs)):
            raise UsageError(
                f"{self.name}: its shape rule must give a TensorSpec or several, not {result!r}"
            )
        return outputs

    def attrs_for_reference(self, attrs: Mapping[str, Any], dtype: DType) -> Mapping[str, Any]:
        """The attributes' values as the kernel sees them."""
        return attrs


def gradient_of(operator: Operator, position: int, launch: Callable[..., object]) -> Gradient:
    name = f"{operator.name}.grad"
    return Gradient(name, operator.strided, len(operator.inputs), position, launch)


def _deferred(launch: Any) -> Callable[..., Callable[[], None]]:
    """A plain launcher as a `prepare`, which only holds on to the arguments."""
    return lambda *tensors, **attrs: partial(launch, *tensors, **attrs)


def signature_of(operator: Operator) -> Signature:
    inputs = []
    for declared in operator.inputs:
        default = None if declared.kind == "optional" else Parameter.empty
        inputs.append(Parameter(declared.name, Parameter.POSITIONAL_ONLY, default=default))
    defaults = {
        name: Parameter.empty if attr.required else attr.default
        for name, attr in operator.attrs.items()
    }
    keywords = [
        Parameter(name, Parameter.KEYWORD_ONLY, default=default)
        for name, default in (defaults | {"out": None, "device": None}).items()
    ]
    return Signature([*inputs, *keywords])


def _declaring_line() -> tuple[str, int] | None:
    """For a finding to point at. The engines' own subclasses declare nothing."""
    for frame, line in traceback.walk_stack(currentframe()):
        if not frame.f_globals.get("__name__", "").startswith(("gpuops.opdef", "gpuops.engines")):
            return frame.f_code.co_filename, line
    return None
