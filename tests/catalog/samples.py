"""Seeded inputs for the tests against oracles, and a report of the elements that are wrong."""

from functools import partial

import numpy as np

from gpuops import Elementwise
from gpuops.catalog import BUILT_IN
from gpuops.numerics.distributions import generator
from gpuops.numerics.dtypes import bits, is_float, widen
from gpuops.validation.data import datasets

ELEMENTWISE = {e.name: e for e in BUILT_IN if isinstance(e, Elementwise) and e.name != "select"}


def sample(name, dtype, count, special_count):
    """`count` elements from each of the operator's datasets, and its special values."""
    operator = ELEMENTWISE[name]
    dtypes = [each.dtypes[0] if each.dtypes else dtype for each in operator.inputs]
    parts = []
    for data in datasets(operator, dtypes):
        size = min(data.size, special_count) if data.size else count
        streams = partial(generator, 0, name, dtype.name, data.label)
        parts.append(data.draw(streams, [(size,)] * len(dtypes)))
    return [np.concatenate(column) for column in zip(*parts, strict=True)]


def rows(inputs):
    """The elements as Python numbers, which hold them exactly."""
    return list(zip(*(widen(each).tolist() for each in inputs), strict=True))


def differs(got, wanted):
    """The sign of a zero counts, and a NaN's bits do not."""
    assert (got.dtype, got.shape) == (wanted.dtype, wanted.shape)
    both_nan = is_float(got.dtype) and np.isnan(widen(got)) & np.isnan(widen(wanted))
    return (bits(got) != bits(wanted)) & np.logical_not(both_nan)


def assert_none(wrong, inputs, got, wanted, label=""):
    lines = [
        f"{tuple(row)} gave {result!r}, not {answer!r}"
        for *row, result, answer in rows([each[wrong][:5] for each in (*inputs, got, wanted)])
    ]
    assert not lines, "\n".join([f"{label}: {wrong.sum()} of {wrong.size} are wrong", *lines])


def assert_same(inputs, got, wanted, label=""):
    wanted = np.array(wanted, got.dtype)
    assert_none(differs(got, wanted), inputs, got, wanted, label)
