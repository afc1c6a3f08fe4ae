"""`cupy.random`. The numbers are NumPy's, so a seed gives others than on a GPU."""

from collections.abc import Callable
from typing import Any

import numpy as np

from gpuops.frontends.cupy.arrays import call, on_host, upload
from gpuops.frontends.cupy.refusals import lacking

_BELOW_ONE = ("rand", "random", "random_sample")
_HAVE_A_DTYPE = ("randint", "integers")  # in NumPy too


class _Sampler:
    def __init__(self, source: np.random.RandomState | np.random.Generator) -> None:
        self._source = source

    def __getattr__(self, name: str) -> Callable[..., Any]:
        if name.startswith("_") or not hasattr(self._source, name):
            raise lacking("cupy.random", name)

        def draw(*given: Any, dtype: Any = None, **keywords: Any) -> Any:
            if name in ("shuffle", "bytes") or "out" in keywords:
                own = {} if dtype is None else {"dtype": dtype}
                return call(getattr(self._source, name), given, keywords | own)
            if dtype is None and given and _is_dtype(given[-1]):
                given, dtype = given[:-1], given[-1]
            named = {key: on_host(value) for key, value in keywords.items()}
            if name in _HAVE_A_DTYPE and dtype is not None:
                named["dtype"] = dtype
            values = np.asarray(getattr(self._source, name)(*on_host(given), **named))
            if dtype is not None and values.dtype.kind == "f":
                if np.dtype(dtype) not in (np.float32, np.float64):
                    raise TypeError(f"cupy.random draws float32 or float64, not {np.dtype(dtype)}")
                if name in _BELOW_ONE:  # even after rounding
                    values = np.minimum(values, 1 - float(np.finfo(dtype).epsneg))
            return upload(np.asarray(values, dtype))

        return draw


class CupyRandomState(_Sampler):
    def __init__(self, seed: Any = None, method: object = None) -> None:
        self.seed(seed)

    def seed(self, seed: Any = None) -> None:
        self._source = np.random.RandomState(np.random.MT19937(on_host(seed)))


class CupyGenerator(_Sampler):
    def __init__(self, seed: Any = None) -> None:
        super().__init__(
            np.random.default_rng(seed._source if isinstance(seed, _Sampler) else seed)
        )


def _is_dtype(value: object) -> bool:
    return isinstance(value, type | np.dtype | str)


def random_names() -> dict[str, Any]:
    state = CupyRandomState()
    drawing = [
        name for name in dir(np.random.RandomState) if "state" not in name and name[0] != "_"
    ]
    return {
        **{name: getattr(state, name) for name in drawing},
        **dict.fromkeys(("ranf", "sample"), state.random_sample),
        **dict.fromkeys(("default_rng", "Generator"), CupyGenerator),
        "RandomState": CupyRandomState,
        "get_random_state": lambda: state,
    }
