"""Turns a failed launch into a KernelFault: what happened, where, and a hint at the cure."""

import re
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import NamedTuple

from gpuops.compiler.program import Program, Source
from gpuops.compiler.text import read_source
from gpuops.emulator.async_units.explaining import UNSUPPORTED, explain
from gpuops.emulator.async_units.state import MISUSE
from gpuops.emulator.hints import Actor, async_hint, hint_for, race_topic
from gpuops.emulator.launch import Execution
from gpuops.emulator.native import abi, buffers
from gpuops.emulator.native.abi import BUFFER_SHIFT, VARIABLE_SHIFT, Region, Rights, Stop
from gpuops.emulator.native.sites import WRITES, Semantics, Site, Strength, site_and_thread
from gpuops.emulator.options import OutOfBudget
from gpuops.emulator.ptx.syntax import PTX_TEXT, Location, SourceLine, UnsupportedPtx, Variable
from gpuops.emulator.sanitizer.state import Hazard, SanitizerState
from gpuops.errors import GpuopsError, KernelFault, OutOfMemory

QUOTED_CHARACTERS = 400


class FindingOrigin(NamedTuple):
    """Where a finding is, as the PTX has it."""

    kernel: str
    source: Source
    sides: Sequence[tuple[Location, str]] = ()  # each with what happens there; a race has two
    program: Program | None = None  # with no sides, it tells where the kernel is defined

    @classmethod
    def of_kernel(cls, name: str, program: Program) -> "FindingOrigin":
        return cls(name, program.source, program=program)


def origin_of(error: BaseException) -> FindingOrigin | None:
    return error._origin if isinstance(error, KernelFault) else None


def error_of(kernel: str, source: Source, execution: Execution) -> GpuopsError | None:
    launch, thread = execution.launch, execution.failed
    if isinstance(launch, SanitizerState) and launch.hazard:
        return _hazard(kernel, source, execution, launch)
    if thread is None:
        return None
    if launch.stop == Stop.OUT_OF_LOOPS:
        return OutOfBudget(f"kernel {kernel!r} ran more than {launch.max_loops:,} loop iterations")
    if launch.stop == Stop.OUT_OF_PAGES:
        message = f"kernel {kernel!r} touches more than {-(-launch.max_cost >> 20):,} MB of pages"
        if launch.is_sampled:
            return OutOfBudget(message)
        return OutOfMemory(f"out of memory: {message}; GPUOPS_SANITIZER=0 runs it without shadows")

    block = (launch.index_z * launch.grid_y + launch.index_y) * launch.grid_x + launch.index_x
    actor = _actor(source, execution, thread.site, thread.index, block)
    if actor.site.kind == MISUSE:
        return _misuse(kernel, source, execution, thread, block)
    kind, details, hint = actor.site.kind, [], actor.site.hint
    problem, others = actor.site.problem.format(thread.fault_address), []
    if actor.site.related:
        related = execution.kernel.layout.sites[thread.fault_address].location
        details += [actor.site.related, *describe_location(source, related)]
        others.append((related, actor.site.related))
        details += ["and this thread waits" if kind == "barrier" else "and the use is"]
    if not problem:
        kind, problem, detail = _bad_access(source, execution, actor.site, thread.fault_address)
        details.append(detail)
        region, _ = _find_region(source, execution, thread.fault_address)
        if region.size >= 1 << 31 and thread.fault_address < region.address:
            hint = hint_for(source, "overflow")
        elif actor.site.by_warpgroup:
            hint = hint_for(source, "descriptor")
    return _fault(kind, problem, FindingOrigin(kernel, source, others), actor, details, hint)


def _misuse(
    kernel: str, source: Source, execution: Execution, failed: abi.Thread, block: int
) -> GpuopsError:
    def place_of(address: int) -> str:
        region, name = _find_region(source, execution, address)
        return f"byte offset {address - region.address} of {name}"

    sites, line_of = execution.kernel.layout.sites, partial(describe_location, source)
    thread, (kind, problem, hint), details, others = explain(
        execution.launch, sites, failed, place_of, line_of
    )
    if kind == UNSUPPORTED:
        return UnsupportedPtx(f"the CPU device cannot run kernel {kernel!r}: it has {problem}")
    actor = _actor(source, execution, thread.site, thread.index, block)
    return _fault(kind, problem, FindingOrigin(kernel, source), actor, details, hint, others)


def is_read_race_in_a_warp(execution: Execution) -> bool:
    """Whether the finding is a race between one lane's read and another's write."""
    state = execution.launch
    if not isinstance(state, SanitizerState) or state.hazard != Hazard.RACE:
        return False
    (_, one), (_, other) = map(site_and_thread, (state.stamp, state.other))
    is_one_warp = state.stamp_block == state.other_block and one ^ other < abi.WARP_SIZE
    return bool(is_one_warp and (state.stamp ^ state.other) & WRITES)


def _fault(
    kind: str,
    problem: str,
    origin: FindingOrigin,
    actor: Actor,
    details: list[str],
    hint: str = "",
    notes: Sequence[str] = (),
) -> KernelFault:
    """`origin` lacks the actor's own side."""
    kernel, source, others, _ = origin
    lines = [f"{problem} in kernel {kernel!r}, {actor.name}", *(f"  {text}" for text in details)]
    lines += describe_location(source, actor.site.location)
    lines += [f"  {note}" for note in notes]
    if hint := hint or hint_for(source, kind):
        lines.append(f"  hint: {hint}")
    fault = KernelFault("\n".join(lines), kind=kind, cause=(kind, actor.site.location))
    own = actor.site.location, f"{problem}, {actor.name}"
    fault._origin = origin._replace(sides=[own, *others])
    return fault


def _actor(source: Source, execution: Execution, site: int, thread: int, block: int) -> Actor:
    def position(number: int, width: int, height: int) -> tuple[int, int, int]:
        return number % width, number // width % height, number // width // height

    launch = execution.launch
    in_grid = position(block, launch.grid_x, launch.grid_y)
    name = f"thread {position(thread, launch.block_x, launch.block_y)} of block {in_grid}"
    if source.is_triton:
        name = f"thread {thread} of program {in_grid}"
    return Actor(execution.kernel.layout.sites[site], thread, block, name)


def _hazard(
    kernel: str, source: Source, execution: Execution, state: SanitizerState
) -> KernelFault:
    actor = _actor(source, execution, *site_and_thread(state.stamp), state.stamp_block)
    if state.hazard == Hazard.INACTIVE_LANE:
        reason = "has exited, or is past the end of the block"
        if not state.other >> state.address & 1:
            reason = f"is outside the mask {state.other:#010x}"
        detail = f"it reads lane {state.address}, which {reason}, and the results depend on that"
        problem = "shuffle from a lane that takes no part"
        return _fault("warp-mask", problem, FindingOrigin(kernel, source), actor, [detail])

    region, name = _find_region(source, execution, state.address, state.hazard == Hazard.RACE)
    where = f"byte offset {state.address - region.address} of {name}"
    if state.hazard == Hazard.UNINITIALISED:
        detail = f"nothing has written {where}, and the results depend on it"
        problem = "read of uninitialised memory"
        may_be_early = execution.kernel.layout.has_async_units and region.rights & Rights.SHARED
        hint = hint_for(source, "unfilled") if may_be_early else ""
        fault = _fault(
            "uninitialised", problem, FindingOrigin(kernel, source), actor, [detail], hint
        )
        fault._tensor = buffers.LABELS.get(state.address >> BUFFER_SHIFT)
        return fault

    sides = _actor(source, execution, *site_and_thread(state.other), state.other_block), actor
    verbs = [_verb(side.site) for side in sides]
    lines = [f"race in kernel {kernel!r}: {verbs[0]} and {verbs[1]} of {name} in no fixed order"]
    if state.hazard == Hazard.UNFENCED:
        verbs[1] = "an asynchronous read"
        lines = [f"missing proxy fence in kernel {kernel!r}: a write, then {verbs[1]} of {name}"]
    lines.append(f"  both touch {where}")
    accesses = [
        (side.site.location, f"{verb} by {side.name}")
        for verb, side in zip(verbs, sides, strict=True)
    ]
    for location, access in accesses:
        lines += [f"  {line}" for line in (access, *describe_location(source, location))]
    is_aliased = len(_names(source, execution, state.address, with_aliases=True)) > 1
    topic = race_topic(*sides, is_aliased, bool(state.is_sampled))
    hint = sides[0].site.hint or hint_for(source, "acquire" if state.lacks_acquire else topic)
    hint = async_hint(source, Hazard(state.hazard), *sides) or hint
    cause = ("race", *sorted(side.site.location for side in sides))
    fault = KernelFault("\n".join([*lines, f"  hint: {hint}"]), kind="race", cause=cause)
    fault.lacks_acquire = bool(state.lacks_acquire)
    fault._origin = FindingOrigin(kernel, source, sorted(accesses))  # whichever thread came first
    return fault


def _verb(site: Site) -> str:
    if site.strength == Strength.IN_FLIGHT or site.semantics & Semantics.LANDS:
        return "an asynchronous copy"
    return "an atomic update" if site.updates else "a write" if site.writes else "a read"


def source_lines(source: Source, location: Location) -> Location:
    return tuple(
        place._replace(file=source.name) if place.file == PTX_TEXT else place
        for place in location
        if source.is_ptx or place.file != PTX_TEXT  # a line of PTX helps only whoever has it
    )


def describe_location(source: Source, location: Location) -> list[str]:
    return [
        f"  {'from' if depth else 'at'} {Path(place.file).name}:{place.line}{_quote(source, place)}"
        for depth, place in enumerate(source_lines(source, location))
    ]


def _quote(source: Source, position: SourceLine) -> str:
    lines = lines_of(source, position.file)[position.line - 1 : position.line]
    return "".join(f": {line.strip()[:QUOTED_CHARACTERS]}" for line in lines)


def lines_of(source: Source, file: str) -> list[str]:
    """Of a file that the PTX names. NVRTC's built-in headers are no files, and have none."""
    try:
        if Path(file).name == Path(source.name).name:
            return source.text.split("\n")
        is_file = Path(file).is_file()  # PTX can name a pipe or a device
        return read_source(Path(file)).split("\n") if is_file else []
    except (OSError, ValueError):
        return []


def _bad_access(
    source: Source, execution: Execution, site: Site, address: int
) -> tuple[str, str, str]:
    """The kind, the problem and a line of detail."""
    verb = "write" if site.writes else "read"
    outside = "out-of-bounds", f"out-of-bounds {verb}"
    region, name = _find_region(source, execution, address)
    if not region.address:
        what = "a null pointer" if address < 1 << VARIABLE_SHIFT - 1 else "no live allocation"
        return *outside, f"{site.size} bytes at address {address:#x}: {what}"
    offset = address - region.address
    where = f"{site.size} bytes at byte offset {offset} of {name}"
    if not 0 <= offset <= region.size - site.size:
        return *outside, f"{where}, which spans {region.size} bytes"
    if misalignment := address % site.size:
        detail = f"{where}: the address is {misalignment} modulo {site.size}"
        return "misaligned", f"misaligned {verb}", detail
    if not region.rights:
        reason = "has ended, or may not have started; sync the cluster before and after such access"
        return "fault", f"illegal {verb}", f"{where}, which {reason}"
    missing = site.needs & ~Rights(region.rights)
    reason = "read-only" if missing & Rights.WRITE else f"not {str(missing.name).lower()} memory"
    return "fault", f"illegal {verb}", f"{where}, which is {reason}"


def _find_region(
    source: Source, execution: Execution, address: int, with_aliases: bool = False
) -> tuple[Region, str]:
    region = abi.region_at(execution.launch, address)
    if address < abi.VARIABLES_END:
        variables = execution.kernel.layout.variables
        window, slot = divmod(address >> VARIABLE_SHIFT, len(variables) + 1)
        owner = f" in the cluster's block of rank {window - 1}" if window else ""
        return region, _variable_name(variables[slot - 1]) + owner if slot else ""
    name = " and ".join(_names(source, execution, address, with_aliases)) or "a buffer"
    label = buffers.LABELS.get(address >> BUFFER_SHIFT)
    return region, f"{name} ({label})" if label else name


def _names(
    source: Source, execution: Execution, address: int, with_aliases: bool = False
) -> list[str]:
    """Of the arguments and variables that point into a buffer, or reach that byte by a window."""

    def is_reached(slot: int) -> bool:
        if slot == address >> BUFFER_SHIFT:
            return slot > 0  # which is no buffer
        return with_aliases and buffers.is_alias(slot, address)

    pointers = [int.from_bytes(argument[:8], "little") for argument in execution.arguments]
    pointers += [region.address if region else 0 for region in execution.common_regions]
    parameters = source.parameters or range(len(execution.arguments))
    names = [f"argument {parameter!r}" for parameter in parameters]
    names += map(_variable_name, execution.kernel.layout.variables)
    pairs = zip(names, pointers, strict=True)
    return [name for name, pointer in pairs if is_reached(pointer >> BUFFER_SHIFT)]


def _variable_name(variable: Variable) -> str:
    if variable.space == "local":
        return "the thread's local memory"  # NVRTC merges a function's arrays into one
    name = variable.name
    if name.startswith("_Z"):  # a mangled name ends in its own length and itself
        for match in re.finditer(r"(?=(\d+)(\D\w*)$)", name):
            length, rest = int(match[1]), match[2]
            if len(rest) >= length and re.fullmatch(r"E?(_\d+)?", rest[length:]):
                name = rest[:length]
    return f"the {variable.space} variable {name!r}"
