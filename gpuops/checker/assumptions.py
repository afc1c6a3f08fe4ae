"""One line for each thing that a kernel merely assumes, with the argument that declares it."""

from pathlib import Path

from gpuops.checker import symptoms as kinds
from gpuops.checker.dry_runs import grid_limit
from gpuops.checker.orders import describe_schedule
from gpuops.checker.scenario import Scenario, Symptom
from gpuops.checker.subject import Subject
from gpuops.checker.tensor_cores import CorePrecision
from gpuops.emulator.ptx.locations import own_line
from gpuops.harness.shapes import INDEX_EDGES, Point
from gpuops.signatures.space import describe

GRID_LIMIT, EMPTY = "grid-limit", "empty"
_OF_VALUES = {
    "nan": "It assumes no NaN",
    "infinity": "It assumes no infinity",
    "subnormals": "It assumes no subnormals",
    "extremes": "It assumes no very large or very small values",
    "signed-zero": "It ignores the sign of zero",
    kinds.UNDERFLOW: "It underflows on the way to a tiny result",
    kinds.CANCELLATION: "It loses digits, within a few roundings of its terms",
    kinds.LOST_DIGITS: "It loses digits that the reference keeps in float32, at a far offset",
    kinds.TIE: "It may round a near tie the other way",
}


def describe_assumption(subject: Subject, scenario: Scenario, symptom: Symptom, kind: str) -> str:
    options = subject.options
    if kind == "misaligned":
        names = [*options.names, *subject.placed_outputs]
        who = "its pointers are" if scenario.laid_out is None else f"{names[scenario.laid_out]} is"
        return _line(
            f"It assumes that {who} aligned as a new tensor is", options.spell("layouts", "aligned")
        )
    if kind == kinds.MISSING_ACQUIRE:
        return (
            f"It assumes that seeing a flag orders the accesses{_places(symptom)}, "
            "though no acquire follows. Put __threadfence() or an acquire after reading the flag, "
            f"or declare {options.spell('waive', 'missing_acquire')}."
        )
    if kind == kinds.BLOCK_ORDER:
        size = describe(scenario.point) or f"the shape {scenario.shape}"
        ending = "hangs" if symptom.kind == "endless" else "gives up"
        return (
            f"It assumes that blocks start in order: with {describe_schedule(scenario.schedule)} "
            f"and {size}, it {ending}{_places(symptom)}. Take each block's number from an atomic "
            f"counter, or declare {options.spell('waive', 'block_order')}."
        )
    if kind == EMPTY and not options.sized:
        return "It assumes no empty tensor. Return before launching when there is nothing to do."
    if kind == EMPTY:
        may_be_zero = [name for name in scenario.point if _may_be_zero(subject, name)]
        return _line(
            "It assumes no empty tensor", options.spell_where(*(f"{n} > 0" for n in may_be_zero))
        )
    if isinstance(cause := symptom.cause, CorePrecision):
        return _line(f"{cause.claim}: {symptom.example}", options.spell("precision", cause.name))
    if kind == kinds.PRECISION:
        claim = f"It rounds to {symptom.cause} on the way: {symptom.example}"
        return _line(claim, options.spell("precision", symptom.cause))
    return _line(
        f"{_OF_VALUES[kind]}: {symptom.example}", options.spell("waive", kind.replace("-", "_"))
    )


def describe_grid_limit(subject: Subject, point: Point, symptom: Symptom) -> str:
    assert isinstance(symptom.cause, tuple)
    claim, condition = (
        f"It assumes that {symptom.cause[0]} is within its limit",
        grid_limit(subject, point),
    )
    return _line(claim, subject.options.spell_where(condition)) if condition else f"{claim}."


def describe_index_limit(subject: Subject, is_wrapped: bool) -> str:
    """`is_wrapped` if nothing went wrong until `unsigned` ran out."""
    declaration = subject.options.spell("max_elements", INDEX_EDGES[0] - 1, quoted=False)
    if not is_wrapped:
        return _line("It assumes fewer than 2^31 elements", declaration)
    return _line("It assumes 32-bit indices, and goes wrong by 2^32 elements", declaration)


def _places(of_fault: Symptom) -> str:
    """A fault's cause is its kind, and then its locations."""
    assert isinstance(of_fault.cause, tuple)
    lines = (line for location in of_fault.cause[1:] for line in own_line(location))
    places = " and ".join(f"{Path(line.file).name}:{line.line}" for line in lines)
    return f" at {places}" * bool(places)


def _may_be_zero(subject: Subject, name: str) -> bool:
    space = subject.options.sized
    point = space and space.with_zero(name, subject.options.modest_point)
    return bool(space and point and not all(space.sizes(point)))


def _line(claim: str, declaration: str) -> str:
    return f"{claim}. Declare {declaration}."
