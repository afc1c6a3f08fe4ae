"""Barriers and warp operations: a thread offers its operand, waits, then reads the others'."""

import zlib

from gpuops.emulator.instructions.atomics import REDUCTIONS
from gpuops.emulator.instructions.table import lowers
from gpuops.emulator.ir import BOOL, S32, U32, U64, Operand, Value
from gpuops.emulator.records import SYNCWARP, State
from gpuops.emulator.runtime.suspects import shuffled
from gpuops.emulator.step import Step


def _has_lane(mask: Value, lane: Value) -> Value:
    return (mask.to(U64) >> lane.to(U64)).to(BOOL)


def _meet(step: Step, offered: Operand) -> None:
    """Waits for the lanes in the last operand to reach the same kind of instruction."""
    target, members = step.target, step.read(-1, U32)
    with step.code.when(~_has_lane(members, target.lane)):
        target.fail(
            "warp operation whose mask leaves out the calling lane", step.location, "warp-mask"
        )
    target.wait(
        State.AT_WARP_OPERATION,
        "deadlock (a lane in this warp operation's mask never reaches it)",
        step.location,
        operation=SYNCWARP if step.opcode == "bar" else zlib.crc32(step.mnemonic.encode()),
        members=members,
        offered=offered,
    )


def _published(step: Step, lane: Value) -> Value:
    return step.target.thread.neighbour(lane.to(U64) - step.target.lane)["published"]


def _write_results(step: Step, *values: Value) -> None:
    """Writes `d` or `d|p`."""
    for destination, value in zip(step.parts(0), values, strict=False):
        step.write(destination, value)


@lowers("bar", "barrier")
def barrier(step: Step) -> None:
    step.ignore("cta", "aligned")
    reduces = step.choice("sync", "red") == "red"
    if step.flag("warp"):
        _meet(step, 0)
        return
    number, *count = step.operands[1:-1] if reduces else step.operands
    step.target.wait(
        State.AT_BARRIER,
        "deadlock (some threads never reach this barrier)",
        step.location,
        operation=step.read(number, U32),
        members=step.read(count[0], U32) if count else 0,
        offered=step.read(-1, BOOL) if reduces else 0,
    )
    if reduces:
        step.ignore("u32", "pred")
        votes, voters = step.target.thread["votes"], step.target.thread["group"]
        outcomes = {"popc": votes, "and": votes.equals(voters), "or": votes.differs(0)}
        step.write(0, outcomes[step.choice(*outcomes)])


@lowers("shfl")
def shuffle(step: Step) -> None:
    step.choice("sync")
    step.choice("b32")
    mode = step.choice("up", "down", "bfly", "idx")
    _meet(step, step.read(1, U32))

    lane, b, c = step.target.lane.to(S32), step.read(2, S32) & 31, step.read(3, S32)
    segment_mask = (c >> 8) & 31
    segment = lane & segment_mask
    limit = segment | (c & 31 & ~segment_mask)
    wanted = {
        "up": lane - b,
        "down": lane + b,
        "bfly": lane ^ b,
        "idx": segment | (b & ~segment_mask),
    }
    in_range = wanted[mode] >= limit if mode == "up" else wanted[mode] <= limit
    source = in_range.select(wanted[mode], lane)
    _write_results(step, shuffled(step.code, *step.code.arguments, source.to(U64)), in_range)


@lowers("vote")
def vote(step: Step) -> None:
    step.choice("sync")
    step.ignore("pred", "b32")
    _meet(step, step.read(1, BOOL))
    votes, group = step.target.thread["votes"], step.target.thread["group"]
    outcomes = {
        "ballot": votes,
        "all": votes.equals(group),
        "any": votes.differs(0),
        "uni": votes.equals(group) | votes.equals(0),
    }
    step.write(0, outcomes[step.choice(*outcomes)])


@lowers("match")
def match(step: Step) -> None:
    step.choice("sync")
    _meet(step, step.read(1, step.integer_type()))
    thread, alike = step.target.thread, step.code.cell(U64, 0)
    with step.code.each_bit(thread["group"]) as lane:
        alike.set(
            alike.get() | (_published(step, lane).equals(thread["published"]).to(U64) << lane)
        )
    if step.choice("any", "all") == "any":
        step.write(0, alike.get())
    else:
        unanimous = alike.get().equals(thread["group"])
        _write_results(step, unanimous.select(alike.get(), 0), unanimous)


@lowers("redux")
def reduce_across_warp(step: Step) -> None:
    step.choice("sync")
    type, combine = step.integer_type(), REDUCTIONS[step.choice(*REDUCTIONS)]
    _meet(step, step.read(1, type))
    thread = step.target.thread
    total = step.code.cell(type, thread["published"].to(type))
    others = thread["group"] ^ (step.code.constant(U64, 1) << step.target.lane)
    with step.code.each_bit(others) as lane:
        total.set(combine(total.get(), _published(step, lane).to(type)))
    step.write(0, total.get())


@lowers("elect")
def elect(step: Step) -> None:
    step.choice("sync")
    _meet(step, 0)
    leader = step.target.thread["group"].trailing_zeros()
    _write_results(step, leader, leader.equals(step.target.lane))


@lowers("activemask")
def active_mask(step: Step) -> None:
    step.choice("b32")
    step.target.wait(State.AT_ACTIVEMASK, "deadlock", step.location)
    step.write(0, step.target.thread["group"])
