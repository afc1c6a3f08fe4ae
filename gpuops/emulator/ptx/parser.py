"""Splits PTX into declarations and instructions. Judging the instructions comes later."""

import math
import re

from gpuops.emulator.ptx.operands import parse_literal
from gpuops.emulator.ptx.syntax import (
    Function,
    Instruction,
    Label,
    Location,
    Module,
    Scope,
    SourceLine,
    UnsupportedPtx,
    Variable,
)

_COMMENT_OR_STRING = re.compile(r'("(?:[^"\\\n]|\\.)*")|//[^\n]*|/\*.*?\*/', re.DOTALL)
_FILE = re.compile(r'\.file\s+(\d+)\s+"((?:[^"\\\n]|\\.)*)"')
_TOP_LEVEL = re.compile(
    r"""\s*(?: \.(?:version|target|address_size|file)\b[^\n]*
             | \.section\b[^}]*\}
             | (?:\.(?:visible|weak|extern)\s+)* \.(?P<kind>entry|func)\s*
               (?:\((?P<results>[^)]*)\))? \s*(?P<name>[\w$]+)\s* (?:\((?P<parameters>[^)]*)\))?
               (?P<directives>[^{;]*) (?P<end>[{;])
             | (?P<declaration>[^;]+); )""",
    re.VERBOSE,
)
_STATEMENT = re.compile(
    r"""\s*(?: (?P<brace>[{}])
             | \.loc\s(?P<location>[^\n]*)
             | (?P<label>[\w$%]+)\s*:(?!:)
             | (?P<directive>\.[^;]*);
             | (?:@\s*(?P<guard>!?[\w$%]+)\s+)? (?P<mnemonic>[\w.:]*) (?P<operands>[^;]*); )""",
    re.VERBOSE,
)
_OPERAND = re.compile(r"\[[^\]]*\]|\{[^}]*\}|\([^)]*\)|[^,]+")
_REGISTERS = re.compile(r"\.reg\s*\.(pred|[a-z]+(\d+)(x2)?)\s+(.*)", re.DOTALL)
_VARIABLE = re.compile(
    r"""\.(?P<space>global|const|shared|local|param)\b .*? \.[busf](?P<bits>\d+)\b
        (?:\s*\.\w+(?:\s+\d+)?)* \s+(?P<name>[\w$%]+) \s*(?P<extents>(?:\[\d*\])*)
        \s*(?:=(?P<value>.*))?$""",
    re.VERBOSE | re.DOTALL,
)
_POINTER = re.compile(r"(?:generic\()?([A-Za-z_$][\w$]*)\)?(?:\+(\d+))?")


def parse_module(ptx: str) -> Module:
    text = _COMMENT_OR_STRING.sub(lambda match: match[1] or " ", ptx)
    files = {int(number): _unescape(name) for number, name in _FILE.findall(text)}
    module, position = Module(Scope(), {}), 0
    while match := _TOP_LEVEL.match(text, position):
        position = match.end()
        if match["end"] == "{":
            name = match["name"]
            parameters = _formals(match["parameters"], name)
            function = Function(name, parameters, _formals(match["results"], name), [])
            function.is_kernel = match["kind"] == "entry"
            function.in_clusters = ".reqnctapercluster" in match["directives"]
            position = _BodyParser(function, module.scope, files).parse(text, position)
            module.functions[name] = function
        elif match["declaration"] and (variable := _variable(match["declaration"], "")):
            module.scope.variables[variable.name] = variable
    return module


def parse_fragment(text: str, scope: Scope, location: Location) -> list[Label | Instruction]:
    """Statements in braces of their own inside `scope`, all at one source line."""
    function = Function("a fragment", [], [], [])
    _BodyParser(function, scope, {}, location).parse(_COMMENT_OR_STRING.sub(" ", text) + "}", 0)
    return function.body


def _unescape(name: str) -> str:
    """File names come with C's escapes, and the bytes of non-ASCII characters in octal."""
    return name.encode().decode("unicode_escape").encode("latin-1").decode(errors="replace")


def _formals(text: str | None, owner: str) -> list[Variable]:
    found = (_variable(formal.strip(), owner) for formal in (text or "").split(","))
    return [variable for variable in found if variable]


def _variable(text: str, owner: str) -> Variable | None:
    """None for what is not plain memory, such as a texture: using one is refused by name."""
    match = _VARIABLE.search(text)
    if match is None:
        return None
    bits = int(match["bits"])
    extents = [int(extent or 0) for extent in re.findall(r"\[(\d*)\]", match["extents"])]
    data, pointers = bytearray(), []
    for item in re.findall(r"[^\s,{}]+", match["value"] or ""):
        value = parse_literal(item, bits, floating=False)
        if value is None:
            # A pointer inside a struct is spelt byte by byte: 0xFF(name), 0xFF00(name), ...
            mask, target = item[:-1].split("(", 1) if item.startswith("0x") else ("0xFF", item)
            if not (pointer := _POINTER.fullmatch(target)):
                raise UnsupportedPtx(f"{match['name']} is initialised with {item}")
            if mask == "0xFF":
                pointers.append((len(data), pointer[1], int(pointer[2] or 0)))
        data += (value or 0).to_bytes(bits // 8, "little")
    size = max(math.prod(extents) * bits // 8, len(data))
    return Variable(match["name"], match["space"], size, owner, bytes(data), tuple(pointers))


class _BodyParser:
    def __init__(
        self, function: Function, outer: Scope, files: dict[int, str], location: Location = ()
    ) -> None:
        self._function, self._files, self._outer = function, files, outer
        self._scope = Scope(outer, variables={formal.name: formal for formal in function.formals})
        self._location = location
        self._locations: dict[tuple[str, ...], Location] = {}

    def parse(self, text: str, position: int) -> int:
        """Fills the function's body, and returns the position after its closing brace."""
        body = self._function.body
        while self._scope is not self._outer:
            match = _STATEMENT.match(text, position)
            if match is None:
                raise UnsupportedPtx(f"the PTX of {self._function.name} is cut short")
            position = match.end()
            if match["mnemonic"]:
                operands = _OPERAND.findall("".join(match["operands"].split()))
                mnemonic, guard = match.group("mnemonic", "guard")
                body.append(Instruction(mnemonic, operands, guard, self._scope, self._location))
            elif match["location"]:
                self._locate(match["location"])
            elif match["label"]:
                self._scope.labels.add(match["label"])
                body.append(Label(match["label"], self._scope))
            elif match["directive"]:
                self._declare(match["directive"])
            elif match["brace"] == "{":
                self._scope = Scope(self._scope)
            elif match["brace"]:
                self._scope = self._scope.parent or self._outer
            elif match["operands"].strip():
                raise UnsupportedPtx(f"the PTX statement {match[0].strip()!r} is not understood")
        return position

    def _declare(self, text: str) -> None:
        if match := _REGISTERS.match(text):
            bits = int(match[2] or 1) * (2 if match[3] else 1)
            for name, count in re.findall(r"([\w$%]+)\s*(<\d+>)?", match[4]):
                (self._scope.register_families if count else self._scope.registers)[name] = bits
        elif text.startswith(".branchtargets"):
            label = self._function.body.pop()
            assert isinstance(label, Label)
            self._scope.jump_tables[label.name] = re.findall(r"[\w$%]+", text)[1:]
        elif variable := _variable(text, self._function.name):
            self._scope.variables[variable.name] = variable

    def _locate(self, text: str) -> None:
        """Reads `FILE LINE COLUMN[, function_name NAME, inlined_at FILE LINE COLUMN]`."""
        here, *details = text.split(",")
        file, line, _ = position = tuple(here.split())
        callers = self._locations.get(tuple(details[-1].split()[1:]), ()) if details else ()
        if line != "0":  # line 0 marks code that belongs to no line
            self._location = (SourceLine(self._files.get(int(file), "?"), int(line)), *callers)
        self._locations[position] = self._location
