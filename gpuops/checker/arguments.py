"""Reads the arguments of a check, and refuses wrong ones before anything runs."""

import math
from collections.abc import Iterable, Mapping, Sequence
from numbers import Integral, Real
from typing import Any

from gpuops.checker.arrays import read_library
from gpuops.checker.domains import InputDomain
from gpuops.checker.options import MAX_CASE_ELEMENTS, OFFSETS, STRIDED, TF32, CheckOptions
from gpuops.checker.symptoms import APPROXIMATE, CANCELLATION, LOST_DIGITS, TIE, UNDERFLOW
from gpuops.checker.value_classes import CLASSES
from gpuops.core.spec import as_shape
from gpuops.errors import UsageError, brief, suggestion
from gpuops.harness.shapes import NAMED_SPACES, ListedShapes, ShapeSpace, element_count
from gpuops.numerics.arguments import require_flags
from gpuops.numerics.distributions import Distribution
from gpuops.numerics.dtypes import FLOAT8S, FLOATS, DType, as_dtype, is_float
from gpuops.numerics.tolerance import Tolerance
from gpuops.signatures.conditions import parse_conditions
from gpuops.signatures.formulas import split
from gpuops.signatures.space import SignatureSpace
from gpuops.signatures.syntax import SHORT_NAMES, Signature, parse_signature

DEFAULT_ULP = 4
MAX_INPUTS = 16
DEFAULT_DTYPES = ("float32",)

SHAPE_SETS = ("flat", "rows", "broadcast")
_LAYOUT_WORDS = {
    **{"aligned": (), "contiguous": (), "offset": OFFSETS, "strided": OFFSETS + STRIDED},
    **{layout: (layout,) for layout in STRIDED},
}
_WAIVERS = [*CLASSES, *(k.replace("-", "_") for k in (CANCELLATION, UNDERFLOW, LOST_DIGITS, TIE))]
_WAIVERS += [APPROXIMATE, "missing_acquire", "block_order"]


def read_options(
    *,
    dtypes: object = DEFAULT_DTYPES,
    shapes: object = "flat",
    output: object = None,
    updates: object = (),
    signature: object = None,
    where: object = None,
    strict: bool | None = None,
    precision: object = None,
    arrays: object = None,
    layouts: object = "offset",
    inplace: bool = False,
    output_init: object = None,
    deterministic: bool = True,
    max_elements: Any = None,
    domain: object = None,
    waive: object = (),
    mismatches: float = 0,
    ftz: bool | None = None,
    from_shell: bool = False,
    **limits: float | None,
) -> CheckOptions:
    _require(
        max_elements is None or (_is_count(max_elements) and max_elements),
        "max_elements is a whole number above 0",
        max_elements,
    )
    if signature is not None:
        replaced = {"dtypes": dtypes is not DEFAULT_DTYPES, "output": output is not None}
        replaced |= {"shapes": not isinstance(shapes, str) or shapes != "flat"}
        for name, is_given in (replaced | {"updates": bool(_as_list(updates))}).items():
            if is_given:
                raise UsageError(f"a signature takes the place of {name}: give only one of them")
        form = _read_signature(signature, where, max_elements or math.inf, domain)
    elif where is not None:
        raise UsageError("where names dimensions and inputs, so it needs a signature")
    else:
        form = _read_plain_form(dtypes, shapes, output, updates, max_elements or math.inf, domain)
    _require(isinstance(output_init, Real | None), "output_init is a number", output_init)
    require_flags(inplace=inplace, deterministic=deterministic, ftz=ftz, strict=strict)
    if inplace and output_init is not None:
        raise UsageError("an output that starts as output_init cannot be an input: drop inplace")

    given = {name: value for name, value in limits.items() if value is not None}
    if given and precision is not None:
        raise UsageError(f"precision widens the default tolerance, which {min(given)} replaces")
    chosen: dict[str, Any] = given or {"ulp": DEFAULT_ULP, "reason": "the default"}
    is_tf32 = isinstance(precision, str) and precision == TF32
    words = _words("layout", layouts, _LAYOUT_WORDS)
    chosen_layouts = dict.fromkeys(layout for word in words for layout in _LAYOUT_WORDS[word])
    library = read_library(arrays, [*form["dtypes"], *(form["outputs"] or ())], words)
    if library == "torch":  # which has no negative strides
        chosen_layouts.pop("reversed", None)
    options = CheckOptions(
        **form,
        layouts=tuple(chosen_layouts),
        arrays=library,
        inplace=bool(inplace),
        output_init=output_init,  # type: ignore[arg-type]
        deterministic=bool(deterministic),
        tolerance=Tolerance(mismatches=mismatches, **chosen),
        has_default_tolerance=not given,
        waived=frozenset(_words("class to waive", waive, _WAIVERS)),
        ftz=ftz,
        strict=signature is None if strict is None else bool(strict),
        precision=None if precision is None or is_tf32 else _read_precision(precision),
        allows_tf32=is_tf32,
        from_shell=from_shell,
    )
    for position in range(len(options.dtypes)) if signature is None else ():
        if not (own := options.domain(position, {})).is_own:
            own.ordinary.sample((1,), own.dtype)  # refuses a range that holds nothing
    return options


def _read_plain_form(
    dtypes: object, shapes: object, output: object, updates: object, most: float, domain: object
) -> dict[str, Any]:
    _require(isinstance(dtypes, list | tuple), "dtypes is a list, with one for each input", dtypes)
    inputs = tuple(map(as_dtype, _as_list(dtypes)))
    _require(0 < len(inputs) <= MAX_INPUTS, f"dtypes names 1 to {MAX_INPUTS} inputs", dtypes)
    positions = _as_list(updates)
    _require(
        all(_is_count(i) and i < len(inputs) for i in positions)
        and len(set(positions)) == len(positions),
        f"updates lists positions of inputs, from 0 to {len(inputs) - 1}",
        updates,
    )
    return {
        "dtypes": inputs,
        "space": _read_shapes(shapes, len(inputs), most),
        "outputs": None if output is None else tuple(map(as_dtype, _as_list(output))),
        "updates": dict(enumerate(positions)),
        "domains": _read_domains(domain, len(inputs)),
    }


def _read_signature(given: object, where: object, most: float, domain: object) -> dict[str, Any]:
    signature = given if isinstance(given, Signature) else parse_signature(given)
    texts = () if where is None else _as_list(where)
    conditions = tuple(part for text in texts for part in split(text, "where"))
    space = SignatureSpace(signature, parse_conditions(conditions, signature), most)
    assert space.least is not None  # raises if nothing meets the conditions
    inputs, outputs = signature
    return {
        "dtypes": tuple(operand.dtype for operand in inputs),
        "space": space,
        "outputs": tuple(operand.dtype for operand in outputs),
        "updates": {
            i: inputs.index(output) for i, output in enumerate(outputs) if output in inputs
        },
        "domains": _read_named_domains(domain, space),
        "where": conditions,
    }


def _read_named_domains(given: object, space: SignatureSpace) -> tuple[InputDomain, ...]:
    """One domain for all is meant for the data, and not for scalars or for indices beside it."""
    inputs = space.signature.inputs
    names = [operand.name for operand in inputs]
    if isinstance(given, Mapping):
        for name in (name for name in given if name not in names):
            raise UsageError(f"domain has the unknown input {name!r}; {suggestion(name, names)}")
        given = [given.get(name) for name in names]
    elif _is_one_domain(given):
        tensors = [operand for operand in inputs if operand.extents is not None]
        data = [operand for operand in tensors if is_float(operand.dtype)] or tensors
        given = [given if operand in data else None for operand in inputs]
    domains = _read_domains(given, len(inputs))
    for name, domain in zip(names, domains, strict=True):
        if domain is not None and name in space.names:
            raise UsageError(f"{name} is a dimension, so bound it in where, and not in domain")
    return domains


def _read_precision(given: object) -> DType:
    names = {
        name: dtype for dtype in (*FLOATS, *FLOAT8S) for name in (SHORT_NAMES[dtype], dtype.name)
    }
    dtype = names.get(given) if isinstance(given, str) else as_dtype(given)
    if dtype is None or not is_float(dtype):
        rule = f"precision is a float dtype, such as 'float16', or {TF32!r}"
        raise UsageError(f"{rule}, not {brief(given)}")
    return dtype


def _require(condition: object, rule: str, value: object) -> None:
    if not condition:
        raise UsageError(f"{rule}, not {value!r}")


def _is_count(value: Any) -> bool:
    return isinstance(value, Integral) and not isinstance(value, bool) and int(value) >= 0


def _as_list(value: object) -> list[Any]:
    return list(value) if isinstance(value, list | tuple | set | frozenset) else [value]


def _words(what: str, given: object, known: Iterable[str]) -> list[str]:
    words = [str(word).lower().replace("-", "_").replace(" ", "_") for word in _as_list(given)]
    for word in words:
        if word not in known:
            raise UsageError(f"unknown {what} {word!r}; {suggestion(word, known)}")
    return words


def _read_shapes(given: object, count: int, max_elements: Any) -> ShapeSpace:
    if isinstance(given, str):
        return NAMED_SPACES[_words("shape set", given, SHAPE_SETS)[0]](count, max_elements)
    rule = (
        f"shapes is one of {', '.join(SHAPE_SETS)}, or a list of cases with {count} shape(s) each"
    )
    _require(isinstance(given, list | tuple) and given, rule, given)
    cases = []
    for case in _as_list(given):
        is_case = isinstance(case, Sequence) and all(isinstance(shape, Sequence) for shape in case)
        _require(is_case and len(case) == count, rule, case)
        cases.append(tuple(map(as_shape, case)))
        size_rule = f"a case holds at most {MAX_CASE_ELEMENTS:,} elements"
        _require(element_count(cases[-1]) <= MAX_CASE_ELEMENTS, size_rule, case)
    return ListedShapes(cases, max_elements)


def _is_range(value: object) -> bool:
    pair = _as_list(value)
    return len(pair) == 2 and all(isinstance(end, Real) for end in pair)


def _is_one_domain(given: object) -> bool:
    return given is None or isinstance(given, Distribution) or _is_range(given)


def _read_domains(given: object, count: int) -> tuple[InputDomain, ...]:
    domains = [given] * count if _is_one_domain(given) else _as_list(given)
    rule = "a domain is (low, high), a distribution or None, or a list with one for each input"
    _require(len(domains) == count, rule, given)
    for domain in domains:
        is_ordered = _is_range(domain) and domain[0] <= domain[1]  # type: ignore[index]
        _require(domain is None or isinstance(domain, Distribution) or is_ordered, rule, domain)
    return tuple(tuple(domain) if _is_range(domain) else domain for domain in domains)  # type: ignore[arg-type,misc]
