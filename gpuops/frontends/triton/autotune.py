"""Autotune runs each configuration once, from the same memory, and their results must agree."""

import inspect
import math
import os
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, nullcontext
from typing import Any, NamedTuple
from unittest.mock import patch

import numpy as np
from triton.runtime.autotuner import Autotuner

from gpuops.ambient import Ambient
from gpuops.compiler.source import Source
from gpuops.core.host_arrays import HostArray, describe_array, is_torch_tensor
from gpuops.emulator.faults import FindingOrigin, describe_location
from gpuops.emulator.native.buffers import SPARSE_BYTES
from gpuops.emulator.options import current_options
from gpuops.emulator.ptx.syntax import SourceLine
from gpuops.errors import UsageError
from gpuops.frontends.session import report_finding, report_gap
from gpuops.frontends.triton.launcher import launch_listener, tensor_of
from gpuops.frontends.triton.results import Memory, Snapshot, first_difference

_SHOWN = 3  # configurations
_tuning = Ambient["_Tuning | None"]("tuning", None)


@contextmanager
def checking_autotune() -> Iterator[None]:
    run, bench, prune = Autotuner.run, Autotuner._bench, Autotuner.prune_configs

    def checked_run(tuner: Any, *args: object, **kwargs: object) -> Any:
        __tracebackhide__ = True
        tuning = _Tuning(tuner, {**dict(zip(tuner.arg_names, args, strict=False)), **kwargs})
        # Each input of `check` meets every configuration, whatever the key.
        with (
            patch.object(tuner, "cache", {}) if current_options().log else nullcontext(),
            _tuning.set(tuning),
            launch_listener.set(tuning.note_launch),
        ):
            kernel = run(tuner, *args, **kwargs)
        tuning.judge()
        return kernel

    def checked_bench(tuner: Any, *args: object, config: object, **meta: object) -> Any:
        __tracebackhide__ = True
        tuning = _tuning.get()
        with tuning.trying(config) if tuning else nullcontext():
            times = bench(tuner, *args, config=config, **meta)
        if math.isinf(times[0]):  # an empty grid launches nothing either, and is no gap
            report_gap(
                f"kernel {tuner.base_fn.__name__!r} was not checked with {_describe(config)}, "
                "which does not compile or does not fit this GPU"
            )
        return times

    with patch.multiple(
        Autotuner,
        run=checked_run,
        _bench=checked_bench,
        prune_configs=lambda tuner, kwargs: _within_limit(tuner, prune(tuner, kwargs)),
        do_bench=property(lambda tuner: _call_once, lambda tuner, value: None),
        check_disk_cache=_without_disk_cache,
    ):
        yield


def _within_limit(tuner: Any, configs: list[Any]) -> list[Any]:
    """Compiling them is the cost, and a library may list dozens for each kernel."""
    text = os.environ.get("GPUOPS_AUTOTUNE_LIMIT") or str(len(configs))
    if not (text.isdecimal() and int(text) > 0):
        raise UsageError(f"GPUOPS_AUTOTUNE_LIMIT must be a positive whole number, not {text!r}")
    if int(text) >= len(configs):
        return configs
    report_gap(
        f"kernel {tuner.base_fn.__name__!r} is checked with only {int(text)} of its "
        f"{len(configs)} configurations, by GPUOPS_AUTOTUNE_LIMIT"
    )
    return [configs[round(at)] for at in np.linspace(0, len(configs) - 1, int(text))]


def _call_once(call: Callable[[], object], **_: object) -> list[float]:
    """All tie, so the first that fits the GPU is chosen."""
    __tracebackhide__ = True
    call()
    return [1.0, 1.0, 1.0]


def _without_disk_cache(tuner: Any, key: Any, configs: Any, bench: Callable[[], None]) -> bool:
    """A stored choice would leave the others unchecked, and ours must not reach a GPU."""
    __tracebackhide__ = True
    bench()
    return False


class _Trial(NamedTuple):
    config: Any
    source: Source
    results: Snapshot


class _Tuning:
    """One call of an autotuned kernel. Most find their key in the cache, and try nothing."""

    def __init__(self, tuner: Any, arguments: dict[str, object]) -> None:
        self._tuner, self._arguments = tuner, arguments
        self._memory: Memory | None = None
        self._config: Any = None  # the one on trial
        self._trials: list[_Trial] = []
        self._final: _Trial | None = None

    @contextmanager
    def trying(self, config: Any) -> Iterator[None]:
        if self._memory is None:
            # A sampled launch is not judged, and its tensors are too large to copy.
            arguments = {} if current_options().sample else self._arguments
            self._memory = Memory(dict(_arrays(arguments.items())))
        self._memory.restore()
        self._config = config
        yield
        self._config = None

    def note_launch(self, source: Source) -> None:
        """Before the hooks of `restore_value` undo it."""
        if self._memory is not None:
            trial = _Trial(self._config, source, self._memory.snapshot())
            if self._config is None:
                self._final = trial
            else:
                self._trials.append(trial)

    def judge(self) -> None:
        if self._memory is None or not self._trials or current_options().sample:
            return
        first, *others = self._trials
        pairs = ((other, self._difference(first, other)) for other in others)
        if odd := [(trial.config, found) for trial, found in pairs if found]:
            details = [f"with {_describe(first.config)} as the first:"]
            details += [f"  {_describe(config)}: {found}" for config, found in odd[:_SHOWN]]
            self._report(
                f"{len(odd)} of {len(others)} other autotune configurations disagree with the "
                "first",
                details,
                "a GPU may choose any of them; compute the grid from `meta`, and check that each "
                "block size covers the tail with `mask=`",
            )
        elif self._final and (found := self._difference(first, self._final)):
            self._report(
                "autotune's trial runs change the result",
                [f"with {_describe(first.config)}, once they have run: {found}"],
                "it reads what it writes, so name that argument in `restore_value=` or "
                "`reset_to_zero=`",
            )

    def _difference(self, first: _Trial, other: _Trial) -> str | None:
        assert self._memory
        ptx = first.source.text + other.source.text
        return first_difference(self._memory, first.results, other.results, ptx)

    def _report(self, problem: str, details: list[str], hint: str) -> None:
        function = self._tuner.base_fn
        lines, start = inspect.getsourcelines(function)
        start += next(at for at, line in enumerate(lines) if line.lstrip().startswith("def "))
        location = (SourceLine(function.__code__.co_filename, start),)
        origin = FindingOrigin(function.__name__, Source(""), [(location, problem)])
        place = describe_location(origin.source, location)
        heading = f"{problem} in kernel {function.__name__!r}"
        message = [heading, *(f"  {detail}" for detail in details), *place, f"  hint: {hint}"]
        report_finding(origin, "autotune", "\n".join(message))


def _arrays(arguments: Iterable[tuple[str, Any]]) -> Iterator[tuple[str, HostArray]]:
    for name, value in arguments:
        if isinstance(value, tuple) and name != "grid":
            yield from _arrays((f"{name}[{at}]", member) for at, member in enumerate(value))
        elif is_torch_tensor(tensor := tensor_of(value)):
            array = describe_array(tensor, f"the argument {name!r}")
            if isinstance(array, HostArray) and 0 < array.span[1] - array.span[0] < SPARSE_BYTES:
                yield name, array


def _describe(config: Any) -> str:
    settings = {**config.kwargs, "num_warps": config.num_warps, "num_stages": config.num_stages}
    return ", ".join(f"{name}={value}" for name, value in settings.items())
