"""Where a transfer's bytes lie: from an instruction's operands, or from a tensor map."""

from gpuops.emulator.async_units.reductions import is_allowed
from gpuops.emulator.async_units.state import Misuse, require
from gpuops.emulator.async_units.tensor_maps import (
    CHUNK_BYTES,
    MAP_ALIGNMENT,
    MAP_BYTES,
    MAX_BOX,
    MAX_ELEMENT_STRIDE,
    SWIZZLE_SPANS,
    ElementType,
    MapFields,
)
from gpuops.emulator.async_units.transfers import MAP_SITE
from gpuops.emulator.native.abi import Launch, Rights, Struct
from gpuops.emulator.native.async_abi import MAX_RANK, Transfer
from gpuops.emulator.native.ir import BOOL, POINTER, U32, U64, U128, Builder, Value
from gpuops.emulator.native.routine import routine
from gpuops.emulator.runtime.access import checked, region_of

_TILE_ALIGNMENT = 128
_NAN_FILL = int("7FF7" * 8, 16)  # NaN in each of the float formats
_SIZES = sum(type.size << 4 * type for type in ElementType)  # a digit for each


def _start_with_one_element(transfer: Struct, type: Value) -> Value:
    """Gives its size."""
    with type.code.count(0, MAX_RANK) as axis:
        transfer.item("extents", axis).set(1)
        transfer.item("counts", axis).set(1)
    transfer["type"] = type
    transfer["element_bytes"] = size = type.like(_SIZES) >> type * 4 & 0xF
    return size


@routine(BOOL, POINTER, POINTER, U64, U64, U64, inline=False)
def describe_row(
    code: Builder, thread: Value, pointer: Value, address: Value, size: Value, type: Value
) -> int:
    transfer = Struct(Transfer, pointer)
    site, excess = transfer["site"], (address | transfer["tile"]) % CHUNK_BYTES
    require((size % CHUNK_BYTES).equals(0), thread, site, Misuse.BAD_SIZE, size)
    excess = (address % CHUNK_BYTES).equals(0).select(excess, address % CHUNK_BYTES)
    require(excess.equals(0), thread, site, Misuse.MISALIGNED_COPY, excess)
    require(address.differs(0) | size.equals(0), thread, site, Misuse.NULL_COPY)
    count, first = size / _start_with_one_element(transfer, type), size.like(0)
    transfer.item("extents", first).set(count)
    transfer.item("counts", first).set(count)
    transfer["base"], transfer["bytes"] = address, size
    return 1


@routine(BOOL, POINTER, POINTER, POINTER, U64, U64, inline=False)
def describe_box(
    code: Builder, launch: Value, thread: Value, pointer: Value, address: Value, rank: Value
) -> int:
    """From the tensor map at an address. The transfer has its tile and its starts already."""
    transfer, fields = Struct(Transfer, pointer), Struct(MapFields, code.array(MAP_BYTES))
    site, first = transfer["site"], rank.like(0)

    def field(name: str, axis: Value = first) -> Value:
        return fields.field(name).offset(axis * 4).load(U32).to(U64)

    def require_valid(condition: Value) -> None:
        require(condition, thread, site, Misuse.BAD_MAP, address)

    rights = region_of(Struct(Launch, launch), address)["rights"]
    is_placed = (rights & (Rights.SHARED | Rights.LOCAL) | address % MAP_ALIGNMENT).equals(0)
    require(is_placed, thread, site, Misuse.MISPLACED_MAP, address)
    with code.count(0, MAP_BYTES, CHUNK_BYTES) as at:
        chunk = checked(launch, thread, address + at, site + MAP_SITE)
        fields.address.offset(at).copy_from(chunk, CHUNK_BYTES)

    type, mode, base = field("elemtype"), field("swizzle_mode"), fields["global_address"]
    require_valid((type < len(ElementType)) & (mode < len(SWIZZLE_SPANS)))
    require_valid((field("rank") < MAX_RANK) & (base % CHUNK_BYTES).equals(0) & base.differs(0))
    require(rank.equals(field("rank") + 1), thread, site, Misuse.WRONG_RANK, field("rank") + 1)
    reduction = transfer["reduction"]
    is_typed = reduction.equals(0) | is_allowed(reduction, type)
    require(is_typed, thread, site, Misuse.BAD_REDUCTION, type)

    transfer["bytes"] = element = _start_with_one_element(transfer, type)
    with code.count(0, rank) as axis:
        is_outer, box = axis.differs(0), field("box_dim", axis)
        step = is_outer.select(field("element_stride", axis), 1)
        stride = is_outer.select(fields.item("global_stride", axis - 1).get(), 0)
        require_valid((box - 1 < MAX_BOX) & (step - 1 < MAX_ELEMENT_STRIDE))
        require_valid((stride % CHUNK_BYTES).equals(0))
        start = transfer.item("starts", axis).get()
        is_forward = transfer["is_load"].differs(0) | (start >> 63).equals(0)
        require(is_forward, thread, site, Misuse.NEGATIVE_STORE, -start)
        transfer.item("extents", axis).set((field("global_dim", axis) - 1) % (1 << 32) + 1)
        transfer.item("strides", axis).set(stride)
        transfer.item("steps", axis).set(step)
        transfer.item("counts", axis).set(count := (box + step - 1) / step)
        transfer["bytes"] *= count

    # A row that is narrower than its swizzle still takes the whole span.
    row, span = field("box_dim") * element, mode.like(CHUNK_BYTES) << mode
    transfer["pitch"] = pitch = mode.equals(0).select(row, span)
    require_valid((row % CHUNK_BYTES).equals(0) & (row <= pitch))
    transfer["base"], transfer["swizzle"] = base, span / CHUNK_BYTES - 1
    with code.when(field("fill_mode").differs(0)):
        transfer.field("fill").store(code.constant(U128, _NAN_FILL))
    excess = transfer["tile"] % _TILE_ALIGNMENT
    require(excess.equals(0), thread, site, Misuse.MISALIGNED_TILE, excess)
    excess = transfer.item("starts", first).get() * element % CHUNK_BYTES
    require(excess.equals(0), thread, site, Misuse.MISALIGNED_BOX, excess)
    return 1
