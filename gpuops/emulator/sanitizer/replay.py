"""Runs a launch under the sanitizer, and replays it to learn whether an undefined value matters.

Compilers hoist and widen loads, and kernels read past a tile's edge or from an inactive lane and
then discard the value. So such a value is a finding only if poison in its place changes what
the launch does to global memory, or how it ends. Most launches meet none, and run once.
"""

from bisect import bisect_left
from collections.abc import Callable, Container, Hashable
from functools import partial
from typing import Any, NamedTuple, Protocol, TypeVar, cast

import numpy as np

from gpuops.emulator.native.abi import Stop
from gpuops.emulator.native.sites import site_and_thread
from gpuops.emulator.options import LaunchOptions
from gpuops.emulator.sanitizer.shadow import WrittenPages, shadow
from gpuops.emulator.sanitizer.state import Hazard, SanitizerState, Undefined
from gpuops.emulator.sanitizer.stores import store_log

# Poison, repeated in each byte: huge, zero, NaN or -1, and hugely negative.
_PATTERNS = (0x7B, 0x00, 0xFF, 0xFB)
_ALL = 1 << 62
_MANY_VALUES = 1 << 12


class Replayable(Protocol):
    @property
    def block_count(self) -> int: ...
    @property
    def is_endless(self) -> bool: ...
    @property
    def ending(self) -> tuple[int, ...]: ...
    def run(self) -> None: ...


Launched = TypeVar("Launched", bound=Replayable)


class SanitizedRun(NamedTuple):
    execution: Any
    state: SanitizerState


def run_sanitized(
    prepare: Callable[[SanitizerState], Launched],
    options: LaunchOptions,
    unchecked: Container[str],
    is_waived: Callable[[Launched], bool],
    is_triton: bool,
) -> Launched | None:
    """The run to report on. Global memory is left as the first run made it.

    If that run's finding is waived, memory is left as it was before, and this returns None.
    """

    checks, is_sampled = options.is_sanitized, options.sample is not None

    def run(**poisoning: int) -> SanitizedRun:
        state = SanitizerState(is_sanitized=True, is_sampled=is_sampled, **poisoning)
        state.is_triton, state.trusts_relaxed_reads = is_triton, options.trusts_relaxed_reads
        state.racecheck = checks and "race" not in unchecked
        state.initcheck = checks and not is_sampled and "uninitialised" not in unchecked
        execution = prepare(state)
        with shadow().attached_to(state, execution.block_count):
            execution.run()
            if not poisoning and (stores := store_log.get()):
                stores.read(state, execution)
        return SanitizedRun(execution, state)

    shadow().reset()
    first = run()
    try:
        if not _undefined_kinds(first.state) or first.state.stop or first.execution.is_endless:
            if is_waived(first.execution):
                shadow().undo(first.state)
                return None
            return cast(Launched, first.execution)
        replays, is_undone = _Replays(run, first), False
        try:
            execution = cast(Launched, (replays.culprit() or first).execution)
            is_undone = is_waived(execution)
            return None if is_undone else execution
        finally:
            if not is_undone:
                shadow().redo(replays.results)
    finally:
        shadow().trim(first.state)


def _undefined_kinds(state: SanitizerState) -> list[Undefined]:
    racing = [Undefined.WHOLE] if state.war_to else []
    return [kind for kind in Undefined if state.undefined_counts[kind] or kind in racing]


class _Replays:
    def __init__(self, run: Callable[..., SanitizedRun], first: SanitizedRun) -> None:
        self._run, self._first = run, first
        self.results = shadow().undo(first.state)

    def culprit(self) -> SanitizedRun | None:
        """A replay whose last poisoned value is the one that made the difference."""
        for kind in _undefined_kinds(self._first.state):
            for pattern in _PATTERNS:
                replay = partial(self._replay, kind, pattern)
                if run := replay(_ALL):
                    return _narrowed(replay, run, run.state.undefined_counts[kind])
        return None

    def _replay(self, kind: Undefined, pattern: int, count: int) -> SanitizedRun | None:
        """Poisons the first `count` undefined values. Returns the run if the outcome changed."""
        run = self._run(
            poison_kind=kind,
            poison_count=count,
            pattern=pattern,
            max_loops=4 * self._first.state.loops + (1 << 20),
        )
        results = shadow().undo(run.state)
        padding = pattern if kind == Undefined.PADDING else None
        ends_alike = run.execution.ending == self._first.execution.ending
        is_same = ends_alike and _agree(results, self.results, padding)
        return None if is_same or run.state.stop == Stop.OUT_OF_PAGES else run


def _narrowed(
    replay: Callable[[int], SanitizedRun | None], run: SanitizedRun, count: int
) -> SanitizedRun:
    """A search takes a dozen replays, so a large launch first tries where the last one ended."""
    kernel = run.execution.kernel
    if kernel.last_culprit and count > _MANY_VALUES:
        position, lines = kernel.last_culprit
        if (again := replay(position)) and _lines_of(again) == lines:
            return again
    run = _bisect(replay, count) or run
    kernel.last_culprit = run.state.poison_count, _lines_of(run)
    return run


def _lines_of(run: SanitizedRun) -> Hashable:
    """Of its last poisoned value, with the other side of a race."""
    state, sites = run.state, run.execution.kernel.layout.sites
    stamps = (state.stamp, state.other) if state.hazard == Hazard.RACE else (state.stamp,)
    return state.hazard, *(sites[site_and_thread(stamp)[0]].location for stamp in stamps)


def _agree(results: WrittenPages, expected: WrittenPages, padding: int | None) -> bool:
    """A struct's padding may be copied to global memory, but not computed with."""
    if not np.array_equal(results["host"], expected["host"]):
        return False
    changed = results["data"][results["data"] != expected["data"]]
    return not changed.size or bool((changed == padding).all())


def _bisect(replay: Callable[[int], SanitizedRun | None], most: int) -> SanitizedRun | None:
    """The search starts small, since the culprit is seldom far from the first value."""
    low, high = 1, 1
    while high < most and not replay(high):
        low, high = high + 1, min(4 * high, most)
    return replay(bisect_left(range(high), True, low, key=lambda count: bool(replay(count))))
