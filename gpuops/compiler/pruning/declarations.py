"""Splits preprocessed C++ into declarations, by its brackets. It reads no statement or type."""

import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Literal

from gpuops.compiler.pruning.macros import MAX_NESTING
from gpuops.compiler.pruning.tokens import CLOSER, LimitPassed, closers, is_identifier

# Words whose brackets hold no parameters.
_ATTRIBUTE = re.compile(
    r"__\w+__|__attribute|__declspec|_Pragma|alignas|decltype|noexcept|throw|requires|explicit"
    r"|asm|typeof|sizeof|C10_LAUNCH_BOUNDS_\d"
)
_MACRO = re.compile(r"[A-Z][A-Z0-9_]+")
_CLASS_KEYS = {"struct", "class", "union", "enum"}
_AFTER_A_NAME = {";", ",", "=", "[", "{", ":"}
_STARTS_A_DECLARATION = {"__global__", "__device__", "template", "namespace"}
_DEVICE = {"__global__", "__device__", "constexpr", "C10_DEVICE", "C10_HOST_DEVICE"}


@dataclass(eq=False)
class Declaration:
    start: int
    scope: tuple[str, ...]
    stop: int = 0
    # An entity is a type, an alias or a variable. What is "other" has no name that is known.
    kind: Literal["function", "entity", "other"] = "entity"
    names: list[str] = field(default_factory=list)  # too many rather than too few
    qualifiers: list[str] = field(default_factory=list)  # the A of A::f
    specifiers: set[str] = field(default_factory=set)  # its words outside all brackets
    arguments: range | None = None  # the <...> after a specialisation's name
    parameters: int | None = None  # where they open
    body: int | None = None  # of a function, from its member initialisers on
    is_template: bool = False
    is_specialisation: bool = False
    is_instantiation: bool = False
    members: list["Declaration"] = field(default_factory=list)  # a class's functions

    @property
    def is_kernel(self) -> bool:
        return self.kind == "function" and "__global__" in self.specifiers

    @property
    def is_for_device(self) -> bool:
        """Whether nvcc would let device code call it."""
        return not _DEVICE.isdisjoint(self.specifiers)

    @property
    def full_name(self) -> str:
        return "::".join([*self.scope, *self.qualifiers, *self.names[-1:]])


class Splitter:
    def __init__(self, words: Sequence[str], starts_line: Callable[[int], bool]) -> None:
        self._words, self._starts_line = [*words, "", "", ""], starts_line
        self._closers = closers(words)

    def declarations(
        self, start: int, stop: int, scope: tuple[str, ...] = (), depth: int = 0
    ) -> Iterator[Declaration]:
        """Those of a namespace and of all inside it, or of a class."""
        if depth > MAX_NESTING:
            raise LimitPassed(f"its namespaces and classes nest over {MAX_NESTING} deep")
        words, at = self._words, start
        while at < stop:
            if words[at] == ";":
                at += 1
            elif words[at] in ("public", "protected", "private"):
                at += 2
            elif (brace := self._opens_scope(at)) is not None:
                is_named = words[at] != "extern"
                names = [word for word in words[at:brace] if is_named and is_identifier(word)]
                inner = (*scope, *(name for name in names if name not in ("inline", "namespace")))
                yield from self.declarations(brace + 1, self._closers[brace], inner, depth + 1)
                at = self._closers[brace] + 1
            else:
                found = Declaration(at, scope)
                at = found.stop = min(
                    self._unknown_macro(found) or self._read(found, stop, depth), stop
                )
                if not found.names:
                    found.kind = "other"
                yield found

    def _opens_scope(self, at: int) -> int | None:
        """Where the brace of a namespace or an `extern "C"` block is."""
        words = self._words
        if words[at] == "extern" and words[at + 1].startswith('"'):
            at += 2
        elif words[at + (words[at] == "inline")] == "namespace":
            while is_identifier(words[at]) or words[at] == "::":
                at += 1
        else:
            return None
        return at if words[at] == "{" else None

    def _unknown_macro(self, found: Declaration) -> int | None:
        """The end of a line such as `REGISTER(f)`, whose header is missing. It needs no `;`."""
        words, at = self._words, found.start
        if words[at] != "_Pragma" and not _MACRO.fullmatch(words[at]):
            return None
        if words[at + 1] == "(":
            end = self._closers[at + 1] + 1
            is_whole = words[end] in ("}", "") or (
                is_identifier(words[end]) and self._starts_line(end)
            )
        else:
            end = at + 1
            is_whole = words[end] in ("}", "", "template", "namespace")
        if words[at] == "_Pragma":
            return end
        if not is_whole or _ATTRIBUTE.fullmatch(words[at]) or words[end] in ("const", "noexcept"):
            return None
        found.names = [words[at]]
        return end

    def _read(self, found: Declaration, stop: int, depth: int) -> int:
        """Fills the declaration in, and returns its end."""
        words, at = self._words, self._after_template_heads(found)
        if words[at] == "static_assert" or words[at : at + 2] == ["using", "namespace"]:
            found.specifiers.add(words[at])
            return self._after_initialiser(found, at + 2 * (words[at] == "using"), stop, {";"}) + 1
        while at < stop and (word := words[at]) != ";":
            is_function = found.kind == "function"
            if word == "=":
                at = self._after_initialiser(found, at, stop, {";", ","})
            elif is_function and word in ("{", ":"):
                found.body = at
                return self._after_body(at, stop)
            elif is_function and word == "->":
                at = self._after_initialiser(found, at, stop, {";", "{", "="})
            elif word == ":":  # base classes
                at = self._after_initialiser(found, at, stop, {";", "{"})
            elif word == "operator":
                found.kind, found.names = "function", ["operator"]
                at = self._after_initialiser(found, at + 1, stop, {"(", ";"})
            elif word in CLOSER:
                self._read_brackets(found, at, depth)
                at = self._closers[at] + 1
            elif is_identifier(word):
                at = self._read_name(found, at)
            else:
                at += 1
        if at >= stop:
            found.names.clear()  # it has no end, which is for NVRTC to report
        return at + 1

    def _after_template_heads(self, found: Declaration) -> int:
        words, at = self._words, found.start
        at += words[at].startswith("#")  # a pragma
        at += words[at : at + 2] == ["extern", "template"]
        while words[at] == "template":
            if words[at + 1] != "<":
                found.is_instantiation = True
                return at + 1
            is_empty = words[at + 2] == ">"
            found.is_specialisation |= is_empty
            found.is_template |= not is_empty
            at = self._after_angles(at + 1)
        return at

    def _after_angles(self, start: int) -> int:
        words, at, depth, best = self._words, start, 0, (len(self._words), start + 1)
        while (word := words[at]) not in (";", "") and (word != "{" or words[at + 1] == "}"):
            depth += 1 if word == "<" else -len(word) if word in (">", ">>", ">>>") else 0
            if depth <= 0:
                return at + 1
            if word == ">":
                best = min(best, (depth, at + 1))
            at = self._closers.get(at, at) + 1
        return best[1]  # some "<" was a comparison

    def _after_initialiser(self, found: Declaration, at: int, stop: int, ends: set[str]) -> int:
        words = self._words
        while at < stop and words[at] not in ends:
            if words[at] in _STARTS_A_DECLARATION and words[at - 1] not in ("]", "::", ".", "->"):
                found.kind = "other"  # it ran into the next one, so its names are not all known
            is_angle = words[at] == "<" and is_identifier(words[at - 1]) and "," not in ends
            is_angle &= words[at - 1] != "operator"
            at = self._after_angles(at) if is_angle else self._closers.get(at, at) + 1
        return at

    def _after_body(self, at: int, stop: int) -> int:
        words = self._words
        if words[at] == ":":  # a brace after a name initialises a member
            while at < stop and not (words[at] == "{" and words[at - 1] in (")", "}", "...")):
                at = self._closers.get(at, at) + 1
        return self._closers.get(at, at) + 1

    def _read_name(self, found: Declaration, at: int) -> int:
        words, word, after = self._words, self._words[at], at + 1
        found.specifiers.add(word)
        if _ATTRIBUTE.fullmatch(word):
            return self._closers[after] + 1 if words[after] == "(" else after
        qualifiers: list[str] = []
        while True:
            angles = range(after, self._after_angles(after)) if words[after] == "<" else None
            after = angles.stop if angles else after
            name = after + 1 + (words[after + 1] == "~")
            if words[after] != "::" or not is_identifier(words[name]) or words[name] == "operator":
                break
            qualifiers.append(word)
            word, after = words[name], name + 1
        is_call = words[after] == "(" and not self._is_declarator(after)
        is_name = words[after] in _AFTER_A_NAME | {"final"} or words[after].startswith("__attr")
        if word in _CLASS_KEYS or word == "final":
            return after
        if is_call or (is_name and found.kind != "function"):
            found.names.append(word)
            found.qualifiers, found.arguments = qualifiers, angles
            found.is_specialisation |= bool(angles) and not found.is_instantiation
        if is_call and found.kind == "entity" and "typedef" not in found.specifiers:
            found.kind = "function"
        if is_call:
            found.parameters = after
        return after

    def _is_declarator(self, at: int) -> bool:
        """Whether the bracket is that of `void (*name)()`."""
        return self._words[at + 1] in ("*", "&")

    def _read_brackets(self, found: Declaration, at: int, depth: int) -> None:
        words, end = self._words, self._closers[at]
        if words[at] == "(" and self._is_declarator(at):
            found.names += filter(is_identifier, words[at:end])
        elif words[at] == "{" and "enum" in found.specifiers:
            found.names[:0] = [words[n + 1] for n in range(at, end - 1) if words[n] in ("{", ",")]
        elif words[at] == "{" and found.specifiers & _CLASS_KEYS:
            for member in self.declarations(at + 1, end, found.scope, depth + 1):
                found.members += [member] if member.kind == "function" else member.members
