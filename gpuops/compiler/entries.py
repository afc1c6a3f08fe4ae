"""What PTX text says of its target and its kernels, without a full parse."""

import math
import re
from typing import NamedTuple

# What is left open runs to the end, so that no text is scanned twice. With no group, `re` can skip
# to the first characters.
_COMMENT_OR_STRING = re.compile(r'"(?:[^"\\\n]|\\.)*+"?|//[^\n]*|/\*.*?(?:\*/|\Z)', re.DOTALL)
_TARGET = re.compile(r"\.target\s[^\n.]{0,200}?\b(?:sm|compute)_(\d{2,3})([af]?)\b")
_ENTRY = re.compile(
    r'\.entry\s++([\w$%]++)\s*+(?:\(([^(){]*+)\))?((?:[^{;("]|"[^"\n]*+"\s*+;?)*+)(\{?)'
)
_NUMBER = r"\b(0[xX][0-9a-fA-F]{1,8}|0[bB][01]{1,32}|0[0-7]{0,11}|[1-9][0-9]{0,9})U?\b"
_TYPE = re.compile(r"\.([busf])(8|16|32|64|128)\b")
_NAME = re.compile(r"\s([A-Za-z_$%][\w$%]*+)")
_EXTENT = re.compile(rf"\[\s*+{_NUMBER}")
_BLOCK = rf"\s++{_NUMBER}(?:\s*+,\s*+{_NUMBER})?(?:\s*+,\s*+{_NUMBER})?"
_MAX_BLOCK, _REQUIRED_BLOCK = re.compile(rf"\.maxntid{_BLOCK}"), re.compile(rf"\.reqntid{_BLOCK}")
_FUNCTION = re.compile(r"\.(?:entry|func)\s*+(?:\([^()]*+\))?\s*+([\w$]++)")
_CLUSTER = re.compile(rf"\.reqnctapercluster{_BLOCK}")


class PtxTarget(NamedTuple):
    capability: int
    suffix: str = ""  # "a" for that architecture alone, and "f" for its family

    def __str__(self) -> str:
        return f"sm_{self.capability}{self.suffix}"

    def runs_on(self, capability: int) -> bool:
        if self.suffix == "a":
            return capability == self.capability
        in_family = capability // 10 == self.capability // 10
        return capability >= self.capability and (in_family or not self.suffix)


class Parameter(NamedTuple):
    kind: str  # PTX's: "u" or "s" for an integer or a pointer, "f" for a float, "b" for raw bytes
    size: int
    name: str = ""
    is_pointer: bool = False  # by its `.ptr`, which a pointer need not have


class EntrySignature(NamedTuple):
    parameters: tuple[Parameter, ...]
    max_threads: int | None  # from `.maxntid`, which is __launch_bounds__
    required_block: tuple[int, int, int] | None = None  # from `.reqntid`
    cluster: tuple[int, int, int] = (1, 1, 1)  # from `.reqnctapercluster`, or __cluster_dims__


def without_comments(ptx: str) -> str:
    """Lines keep their numbers."""
    return _COMMENT_OR_STRING.sub(_blanked, ptx)


def _blanked(match: re.Match[str]) -> str:
    text = match[0]
    return text if text[0] == '"' else " " + "\n" * text.count("\n")


def target_of(ptx: str) -> PtxTarget | None:
    found = _TARGET.search(without_comments(ptx))
    return PtxTarget(int(found[1]), found[2]) if found else None


def entry_signatures(ptx: str) -> dict[str, EntrySignature]:
    entries = _ENTRY.findall(without_comments(ptx))
    return {name: _signature(*rest) for name, *rest, has_body in entries if has_body}


def syncs_grid(ptx: str, entry: str) -> bool:
    """Whether a kernel, or a function that it calls, asks for a cooperative launch's workspace."""
    if "%envreg1" not in ptx:
        return False
    _, *parts = _FUNCTION.split(without_comments(ptx))
    bodies = dict(zip(parts[::2], parts[1::2], strict=True))  # a definition follows its declaration
    reached = [entry]
    for name in reached:
        reached += set(re.findall(r"[\w$]+", bodies[name])) & bodies.keys() - set(reached)
    return any(re.search(r"%envreg1\b", bodies[name]) for name in reached)


def _signature(parameters: str, directives: str) -> EntrySignature:
    typed = tuple(filter(None, map(_parameter, parameters.split(","))))
    most = _block(_MAX_BLOCK.search(directives))
    required, cluster = (_block(shape.search(directives)) for shape in (_REQUIRED_BLOCK, _CLUSTER))
    return EntrySignature(typed, most and math.prod(most), required, cluster or (1, 1, 1))


def _parameter(text: str) -> Parameter | None:
    type, name = _TYPE.search(text), _NAME.search(text)
    if not (type and name):
        return None
    count = math.prod(map(_integer, _EXTENT.findall(text)[:256]))
    return Parameter(type[1], int(type[2]) // 8 * count, name[1], ".ptr" in text)


def _integer(text: str) -> int:
    return int(text, 8 if text.isdigit() and text.startswith("0") else 0)


def _block(directive: re.Match[str] | None) -> tuple[int, int, int] | None:
    if directive is None:
        return None
    x, y, z = map(_integer, directive.groups("1"))
    return x, y, z
