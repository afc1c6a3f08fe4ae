"""What Triton's compiler has made: questions to its IR, and its PTX made ready for the CPU."""

import re
from pathlib import Path

_MAIN_FILE = re.compile(r'\.file\s+1\s+"(.*)"')
_ROUNDED_DOWN = re.compile(r"and\.b64\s+(%rd\d+), (%rd\d+), -4;")
_SHIFT = "{{ .reg .b32 %shift, %word; .reg .b16 %old, %new; cvt.u32.u64 %shift, {address}; " + (
    "and.b32 %shift, %shift, 2; shl.b32 %shift, %shift, 3; "
)
_LOAD = _SHIFT + "{load}.b16 %old, [{address}]; "
_SWAP = _SHIFT + (
    "shr.u32 %word, {old}, %shift; cvt.u16.u32 %old, %word; "
    "shr.u32 %word, {new}, %shift; cvt.u16.u32 %new, %word; "
    "{swap}.b16 %old, [{address}], %old, %new; "
)
_WIDEN = "cvt.u32.u16 %word, %old; shl.b32 {result}, %word, %shift; }}"


def follows_pointers(ir: str) -> bool:
    """Whether the kernel may reach memory that is no argument's."""
    return bool(re.search(r"tt\.int_to_ptr|ptr<!tt\.ptr|inline_asm", ir))


def overwrites_copies(ir: str) -> bool:
    """Whether it stores a scalar, or stores through the very pointers that it loads from."""
    loaded, stored = (set(re.findall(rf"tt\.{op} (%[\w#]+)", ir)) for op in ("load", "store"))
    return bool(loaded & stored or re.search(r"tt\.store [^\n]* : (tensor<(1x)+)?!tt\.ptr", ir))


def with_main_file(ptx: str, path: str) -> str:
    """Triton's cache gives a copy of a file the kernels of the original, under that one's name."""
    cached = _MAIN_FILE.search(ptx)
    if not cached or cached[1] == path or re.search(r'["\\\n]', path):
        return ptx
    ptx = ptx.replace(f'"{cached[1]}"', f'"{path}"')
    return ptx.replace(f" {Path(cached[1]).name}:", f" {Path(path).name}:")


def with_narrow_atomics(ptx: str) -> str:
    """Below sm_90, a bf16 atomic is a loop of compare-and-swap on the whole word around it.

    The other half may lie outside the tensor, or be unwritten, and that is harmless. So the loop
    gets only its own half, beside zeros. What a user writes is inline assembly, spaced otherwise.
    """
    for rounding in _ROUNDED_DOWN.finditer(ptx) if ".cas.b32" in ptx else ():
        address = rounding[1]
        operands = rf"\.b32\s+(?P<result>%r\d+), \[(?P<address>{address})\]"
        load = re.search(rf"(?P<load>ld[.\w]*){operands};", ptx)
        swap = re.search(rf"(?P<swap>atom[.\w]*\.cas){operands}, (?P<old>\S+), (?P<new>\S+);", ptx)
        if load and swap:
            ptx = ptx.replace(rounding[0], f"mov.b64 {address}, {rounding[2]};")
            for found, template in ((load, _LOAD), (swap, _SWAP)):
                ptx = ptx.replace(found[0], (template + _WIDEN).format_map(found.groupdict()))
    return ptx
