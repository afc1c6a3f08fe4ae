"""Vector registers, as a scalar register for each lane. Only the parser sees them whole."""

import re

from gpuops.emulator.ptx.declarations import RegisterDeclaration
from gpuops.emulator.ptx.syntax import Scope, UnsupportedPtx

_NAME = re.compile(r"(?<![\w$%.])([A-Za-z_$%][\w$%]*+)(?:\.(\w+))?")
_LANES = {letter: lane for letters in ("xyzw", "rgba") for lane, letter in enumerate(letters)}


def lanes_of(declared: RegisterDeclaration) -> list[RegisterDeclaration]:
    if declared.lanes == 1:
        return [declared]
    names = (_lane_name(declared.name, lane) for lane in range(declared.lanes))
    return [declared._replace(name=name, lanes=1) for name in names]


def is_vector(name: str, scope: Scope) -> bool:
    return _home(name, scope) is not None


def in_scalars(operands: str, scope: Scope) -> str:
    """`v.y` becomes that lane's register, and `v` the list of them all in braces."""

    def scalars(match: re.Match[str]) -> str:
        name, suffix = match.groups()
        home = _home(name, scope)
        if home is None:
            return match[0]
        names = (_lane_name(name, lane) for lane in range(4))
        lanes = [
            lane for lane in names if (found := scope.find_register(lane)) and found[0] is home
        ]
        if suffix is None:
            return f"{{{','.join(lanes)}}}"
        if _LANES.get(suffix, 4) >= len(lanes):
            raise UnsupportedPtx(f"the vector {name} has no element .{suffix}")
        return lanes[_LANES[suffix]]

    return _NAME.sub(scalars, operands)


def _home(name: str, scope: Scope) -> Scope | None:
    """Where a vector is declared, unless a scalar hides it."""
    vector, scalar = scope.find_register(_lane_name(name, 0)), scope.find_register(name)
    if vector is None:
        return None
    inner: Scope | None = scope
    while inner and inner is not vector[0]:
        if scalar and inner is scalar[0]:
            return None
        inner = inner.parent
    return vector[0]


def _lane_name(name: str, lane: int) -> str:
    """A family's number stays at the end."""
    return f"%%lane{lane}%{name}"
