"""Moves, loads, stores and addresses."""

from gpuops.emulator.instructions.formats import pack, unpack
from gpuops.emulator.instructions.table import lowers
from gpuops.emulator.ir import U64, Type, Value, integer
from gpuops.emulator.records import Rights
from gpuops.emulator.runtime.access import region_of
from gpuops.emulator.runtime.races import fence
from gpuops.emulator.sites import Strength
from gpuops.emulator.step import Step

_SPACES = {
    "global": Rights.GLOBAL,
    "const": Rights.CONST,
    "shared": Rights.SHARED,
    "shared::cta": Rights.SHARED,
    "local": Rights.LOCAL,
    "param": Rights.PARAM,
    "param::entry": Rights.PARAM,
    "param::func": Rights.PARAM,
}
# One thread runs at a time and there is no cache, so none of these changes a result.
_SEMANTICS = ("weak", "volatile", "relaxed", "acquire", "release", "acq_rel", "sc", "mmio")
_SCOPES = ("cta", "cluster", "gl", "gpu", "sys")
_CACHE_HINTS = (
    *("nc", "ca", "cg", "cs", "lu", "cv", "wb", "wt", "L2::64B", "L2::128B", "L2::256B"),
    *(f"L1::evict_{when}" for when in ("normal", "unchanged", "first", "last")),
    "L1::no_allocate",
)


def state_space(step: Step) -> Rights:
    return _SPACES.get(step.option(*_SPACES) or "", Rights.GENERIC)


def ordering(step: Step) -> Strength:
    """Claims the memory order and scope. A release is a fence, and then a relaxed access."""
    named = set(step.modifiers)
    step.ignore(*_SEMANTICS, *_SCOPES)
    if step.opcode in ("membar", "fence") or named & {"release", "acq_rel"}:
        target = step.target
        target.signals = True
        fence(step.code, target.launch.address, target.thread["index"], "cta" not in named)
    if named & {"relaxed", "acquire", "release", "acq_rel"}:
        return Strength.ATOMIC
    return Strength.VOLATILE if named & {"volatile", "cv"} else Strength.PLAIN


def drop_cache_hints(step: Step) -> None:
    step.ignore(*_CACHE_HINTS)
    if step.flag("L2::cache_hint"):
        step.operands = step.operands[:-1]  # the policy


@lowers("mov")
def move(step: Step) -> None:
    """Copies a value, packs `{a, b}` into one, or unpacks one into `{a, b}`."""
    type, destinations, sources = step.plain_type(), step.parts(0), step.parts(1)
    if len(sources) > 1:
        value = pack([step.read(each, integer(type.bits // len(sources))) for each in sources])
    else:
        value = step.read(sources[0], type).view(integer(type.bits))
    for destination, part in zip(destinations, unpack(value, len(destinations)), strict=True):
        step.write(destination, part)


def _places(step: Step, address: int, count: int, writes: bool) -> tuple[Type, list[Value]]:
    """The type and host pointer of each element. A vector is checked as one access."""
    strength = ordering(step)
    drop_cache_hints(step)
    step.ignore(f"v{count}")
    type = step.plain_type()
    needs = state_space(step) | (Rights.WRITE if writes else Rights.GENERIC)
    start = step.pointer(address, count * type.bits // 8, needs, strength)
    return type, [start.offset(i * type.bits // 8) if i else start for i in range(count)]


@lowers("ld", "ldu")
def load(step: Step) -> None:
    destinations = step.parts(0)
    step.target.polls += not {"volatile", "relaxed", "acquire", "cv", "cg"}.isdisjoint(
        step.modifiers
    )
    type, places = _places(step, 1, len(destinations), writes=False)
    for destination, place in zip(destinations, places, strict=True):
        step.write(destination, place.load(type))


@lowers("st")
def store(step: Step) -> None:
    sources = step.parts(1)
    step.target.polls_at_last_store = step.target.polls
    type, places = _places(step, 0, len(sources), writes=True)
    for source, place in zip(sources, places, strict=True):
        if source != "_":
            place.store(step.read(source, type))


@lowers("cvta")
def convert_address(step: Step) -> None:
    """An address is the same number in every space."""
    step.ignore("to")
    step.choice(*_SPACES)
    step.write(0, step.read(1, step.integer_type()))


@lowers("isspacep")
def is_in_space(step: Step) -> None:
    region = region_of(step.target.launch, step.read(1, U64))
    step.write(0, (region["rights"] & _SPACES[step.choice(*_SPACES)]).differs(0))


@lowers("membar", "fence")
def order_memory(step: Step) -> None:
    ordering(step)


@lowers("prefetch", "prefetchu")
def prefetch(step: Step) -> None:
    step.ignore("global", "local", "L1", "L2", "L2::evict_last", "L2::evict_normal")


@lowers("createpolicy")
def create_cache_policy(step: Step) -> None:
    step.choice("fractional", "range")
    priorities = ("last", "normal", "first", "unchanged")
    step.ignore("global", "b64", *(f"L2::evict_{each}" for each in priorities))
    step.write(0, step.code.constant(U64, 0))
