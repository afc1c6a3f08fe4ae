"""Puts a failed thread into words."""

import re
from pathlib import Path

from gpuops.compiler.program import Source
from gpuops.compiler.text import read_source
from gpuops.emulator import buffers
from gpuops.emulator.launch import Execution
from gpuops.emulator.ptx.syntax import Location, SourceLine, Variable
from gpuops.emulator.records import (
    BUFFER_SHIFT,
    BUFFER_SLOTS,
    VARIABLE_SHIFT,
    VARIABLES_END,
    Region,
    Rights,
    Thread,
)
from gpuops.emulator.thread import Site


def describe_fault(kernel: str, source: Source, execution: Execution, thread: Thread) -> str:
    site, launch = execution.kernel.layout.sites[thread.site], execution.record
    problem, details = site.problem, []
    if not problem:
        problem, detail = _bad_access(execution, site, thread.fault_address)
        details.append(f"  {detail}")
    heading = (
        f"{problem} in kernel {kernel!r}, thread ({thread.x}, {thread.y}, {thread.z}) "
        f"of block ({launch.index_x}, {launch.index_y}, {launch.index_z})"
    )
    return "\n".join([heading, *details, *describe_location(source, site.location)])


def describe_location(source: Source, location: Location) -> list[str]:
    return [
        f"  {'from' if depth else 'at'} {Path(each.file).name}:{each.line}{_quote(source, each)}"
        for depth, each in enumerate(location)
    ]


def _quote(source: Source, position: SourceLine) -> str:
    try:
        is_main = Path(position.file).name == Path(source.name).name
        text = source.text if is_main else read_source(Path(position.file))
        return ": " + text.split("\n")[position.line - 1].strip()
    except (OSError, IndexError):  # NVRTC's built-in headers are no files
        return ""


def _bad_access(execution: Execution, site: Site, address: int) -> tuple[str, str]:
    verb = "write" if site.needs & Rights.WRITE else "read"
    region, name = _find_region(execution, address)
    if not region.address:
        what = "a null pointer" if address < 1 << VARIABLE_SHIFT - 1 else "no live allocation"
        return f"out-of-bounds {verb}", f"{site.size} bytes at address {address:#x}: {what}"
    offset = address - region.address
    where = f"{site.size} bytes at byte offset {offset} of {name}"
    if not 0 <= offset <= region.size - site.size:
        return f"out-of-bounds {verb}", f"{where}, which spans {region.size} bytes"
    if misalignment := address % site.size:
        return f"misaligned {verb}", f"{where}: the address is {misalignment} modulo {site.size}"
    missing = site.needs & ~Rights(region.rights)
    reason = "read-only" if missing & Rights.WRITE else f"not {str(missing.name).lower()} memory"
    return f"illegal {verb}", f"{where}, which is {reason}"


def _find_region(execution: Execution, address: int) -> tuple[Region, str]:
    variables = execution.kernel.layout.variables
    if address < VARIABLES_END:
        slot = address >> VARIABLE_SHIFT
        if not 0 < slot <= len(variables):
            return Region(), ""
        return execution.variables[slot], _variable_name(variables[slot - 1])

    slot = address >> BUFFER_SHIFT
    names = [
        f"argument {position}"
        for position, argument in enumerate(execution.arguments)
        if int.from_bytes(argument, "little") >> BUFFER_SHIFT == slot
    ] + [
        _variable_name(variable)
        for variable, region in zip(variables, execution.variables[1:], strict=True)
        if region.address >> BUFFER_SHIFT == slot
    ]
    return buffers.TABLE[slot if slot < BUFFER_SLOTS else 0], " and ".join(names) or "a buffer"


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
