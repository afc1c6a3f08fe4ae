"""Digests of each operator's case ids, and of the data that the quick tier draws."""

import hashlib

import numpy as np

from tests.released import internals

SEED = 0


def _digest(parts):
    digest = hashlib.sha256()
    for part in parts:
        digest.update(part)
    return digest.hexdigest()[:16]


def cases_by_id(operator, tier):
    return {case.id: case for case in internals.cases_of(operator, tier)}


def _contents(arrays):
    for name, array in arrays.items():
        yield f"{name} {array.dtype} {array.shape}".encode()
        yield array.tobytes()


def ids_digest(ids):
    lines = [f"{case_id}\n".encode() for case_id in sorted(ids)]
    return f"{len(lines)} {_digest(lines)}"


def draws_digest(operator, ids, device):
    """Of these cases' inputs. A dout costs a Jacobian, so only the first one is taken."""
    by_id = cases_by_id(operator, "quick")
    cases = [by_id[case_id] for case_id in sorted(ids)]

    def parts():
        for case in cases:
            for arrays in internals.inputs_of(case, SEED):
                yield from _contents(arrays)
        if case := next((each for each in cases if "/grad:" in each.id), None):
            yield from _contents(internals.douts_of(case, SEED, device))

    return _digest(parts())


def numpy_digest():
    """Of what the draws take from NumPy, which may differ by its version and by the processor."""
    rng, size = np.random.default_rng(2**255 + 1), 10_000
    reals = rng.uniform(-1000, 1000, size)
    arrays = [rng.random(size), rng.normal(size=size), rng.permutation(size)]
    arrays += [rng.choice(reals, size), np.exp2(reals)]
    arrays += [rng.integers(0, 100, size, f"u{width}", endpoint=True) for width in (1, 2, 4, 8)]
    return _digest(each.tobytes() for each in arrays)[:8]
