"""What holds between every operator's shape rule and its reference."""

import numpy as np
import pytest
from hypothesis import strategies as st

import gpuops
from gpuops import TensorSpec
from gpuops.catalog import REGISTRY
from gpuops.core.spec import could_be


def shapes(min_rank=0, max_rank=4, extents=(0, 1, 1, 2, 2, 3, 3, 4)):
    return st.lists(st.sampled_from(extents), min_size=min_rank, max_size=max_rank).map(tuple)


def nearly(shape):
    """Mostly the shape itself, and otherwise one with another extent or rank."""
    changed = st.tuples(*(st.sampled_from([each, each, 1, each + 1]) for each in shape))
    return st.one_of(st.just(shape), st.just(shape), changed, st.just(shape[1:]))


def assert_inference_holds(data, name, /, *inputs, **attrs):
    """Takes inputs as a `Setup` does, right or wrong, and attributes that `create` accepts.

    The rule refuses exactly what the bare reference refuses, and otherwise gives its shapes.
    With extents, ranks or constants hidden, it still accepts them and contradicts nothing.
    """
    operator, op = REGISTRY.find(name), gpuops.create(name, **attrs)
    given = [*inputs, *[None] * (len(operator.inputs) - len(inputs))]

    def arguments(tensor, constant):
        for declared, value in zip(operator.inputs, given, strict=True):
            dtype = (declared.dtypes or operator.dtypes)[0]
            if declared.kind == "list":
                yield [tensor(each, dtype) for each in value]
            elif declared.kind == "constant":
                yield constant(value)
            else:
                yield None if value is None else tensor(value, dtype)

    def array(shape, dtype):
        return np.zeros(shape, np.float64 if dtype.kind not in "iub" else dtype)

    try:
        with np.errstate(all="ignore"):
            result = operator.reference(*arguments(array, tuple), **op.attrs)
    except (ValueError, IndexError):
        with pytest.raises((gpuops.ShapeError, gpuops.InvalidAttributeError)):
            op.infer(*arguments(TensorSpec, tuple))
        return
    real = [np.shape(each) for each in (result if isinstance(result, tuple) else (result,))]
    known = op.infer(*arguments(TensorSpec, tuple))
    assert [each.storage_shape for each in known] == real

    def hidden(shape, dtype):
        extents = st.tuples(*(st.sampled_from([each, -1]) for each in shape))
        return TensorSpec(data.draw(st.one_of(extents, extents, st.none())), dtype)

    def hidden_constant(value):
        return tuple(value) if data.draw(st.booleans()) else hidden((len(value),), "int64")

    for vague, exact in zip(op.infer(*arguments(hidden, hidden_constant)), known, strict=True):
        assert could_be(vague.shape, exact.shape)
        assert vague.dtype == exact.dtype
