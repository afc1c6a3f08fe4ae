"""Splits PTX into declarations and instructions. Judging the instructions comes later.

The text may be anyone's, so no pattern here takes more than linear time.
"""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace

from gpuops.compiler.entries import target_of, without_comments
from gpuops.emulator.ptx.declarations import RegisterDeclaration, parse_declaration
from gpuops.emulator.ptx.locations import LOC_OPERANDS, Locator, mend_locations, source_files
from gpuops.emulator.ptx.syntax import (
    Function,
    Instruction,
    Label,
    Location,
    Module,
    Scope,
    UnsupportedPtx,
    Variable,
    ptx_line,
)
from gpuops.emulator.ptx.vectors import declare_vector, in_scalars
from gpuops.errors import brief

MAX_NESTING = 4096  # of braces

_PRAGMA = re.compile(r'\.pragma(?:\s*+"[^"\n]*+"\s*+,?)++;')
_TOP_LEVEL = re.compile(
    r"""\s*+(?P<start>) (?: \.(?:version|address_size)\s+[\d.]+ | \.target\s+\w+(?:\s*,\s*\w+)*+
             | \.file\b[^\n]* | \.section\b[^}]*+\} | \.alias\b[^;]*+;
             | (?:\.(?:visible|weak|extern)\s+)*+ \.(?P<kind>entry|func)\b\s*+
               (?:\((?P<results>[^)]*+)\))? \s*+(?P<name>[\w$]++)\s*+
               (?:\((?P<parameters>[^)]*+)\))? (?P<directives>[^{;]*+) (?P<end>[{;])
             | (?P<declaration>\.[^;]++); | \Z | (?P<other>[^\n]*) )""",
    re.VERBOSE,
)
_STATEMENT = re.compile(
    rf"""\s*+(?P<start>) (?: (?P<brace>[{{}}])
             | \.loc\s++{LOC_OPERANDS}
             | (?P<label>[\w$%]++)\s*+:(?!:)
             | (?P<directive>\.(?!loc\b)[^;]*+);
             | (?:@\s*+(?P<guard>!?\s*+[\w$%]++)\s++)? (?P<mnemonic>[\w.:]++) (?P<operands>[^;]*+);
             | ; | (?P<other>[^\n]*) )""",
    re.VERBOSE,
)
_OPERAND = re.compile(r"\[[^\[\]]*+\]|\{[^{}]*+\}(?:\|[^,]++)?|\([^()]*+\)|[^,]++")
_IGNORED = (".callprototype", ".calltargets", ".file", ".maxnreg")


def parse_module(ptx: str) -> Module:
    text = without_comments(mend_locations(ptx))
    if ".pragma" in text:
        text = _PRAGMA.sub(lambda pragma: "\n" * pragma[0].count("\n"), text)
    target = target_of(text)
    module = Module(Scope(), {}, target and target.capability)
    reader, files = _Reader(text), source_files(text)
    with reader.naming_the_line():
        while (match := reader.read(_TOP_LEVEL)).start("start") < len(text):
            if match["end"] == "{":
                function = _function(match)
                _BodyParser(reader, function, module.scope, Locator(files), not files).parse()
                module.functions[function.name] = function
            elif match["declaration"]:
                for variable in parse_declaration(match["declaration"], ""):
                    if isinstance(variable, Variable):
                        module.scope.variables[variable.name] = variable
            elif match["other"]:
                raise UnsupportedPtx(f"the PTX {brief(match['other'][:200])} is not understood")
    return module


def parse_fragment(
    text: str, scope: Scope, location: Location, owner: str = "a fragment"
) -> list[Label | Instruction]:
    """Statements in braces of their own inside `scope`, all at one source line."""
    function, reader = Function(owner, [], [], []), _Reader(without_comments(text) + "}", line=0)
    try:
        _BodyParser(reader, function, scope, Locator({}, location), False).parse()
    except UnsupportedPtx as error:  # the text holds an instruction's operands
        raise UnsupportedPtx(str(error), location) from None
    return function.body


class _Reader:
    def __init__(self, text: str, line: int = 1) -> None:
        self._text, self._start, self._end = text, 0, 0
        self.line = line  # of the last match, or 0 throughout

    def read(self, pattern: re.Pattern[str]) -> re.Match[str]:
        match = pattern.match(self._text, self._end)
        assert match, "each pattern ends in a choice that takes anything"
        start, self._end = match.start("start"), match.end()
        if self.line:
            self.line += self._text.count("\n", self._start, start)
        self._start = start
        return match

    @contextmanager
    def naming_the_line(self) -> Iterator[None]:
        try:
            yield
        except UnsupportedPtx as error:
            raise UnsupportedPtx(str(error), ptx_line(self.line)) from None


def _function(heading: re.Match[str]) -> Function:
    function = Function(heading["name"], [], [], [], is_kernel=heading["kind"] == "entry")
    function.in_clusters = ".reqnctapercluster" in heading["directives"]
    for group, formals in ("results", function.results), ("parameters", function.parameters):
        for text in filter(str.strip, (heading[group] or "").split(",")):
            for formal in parse_declaration(text.strip(), function.name):
                formals.append(_in_memory(formal, function))
    return function


def _in_memory(formal: Variable | RegisterDeclaration, function: Function) -> Variable:
    if isinstance(formal, Variable):
        if formal.space == "param":
            return formal
    elif formal.bits >= 8 and formal.lanes == 1 and not function.is_kernel:
        variable = Variable(f"%%formal%{formal.name}", "param", formal.bits // 8, function.name)
        function.register_formals[variable] = formal.name
        return variable
    raise UnsupportedPtx(f"the type of the parameter {formal.name} is not supported")


class _BodyParser:
    def __init__(
        self, reader: _Reader, function: Function, outer: Scope, locator: Locator, is_source: bool
    ) -> None:
        """With `is_source`, the PTX has no line information, and its own lines serve."""
        self._reader, self._function, self._locator = reader, function, locator
        self._is_source, self._has_vectors = is_source, False
        scope = Scope(outer, variables={formal.name: formal for formal in function.formals})
        for formal, name in function.register_formals.items():
            scope.registers[name] = 8 * formal.size
        self._scopes = [scope]
        function.scope = scope

    def parse(self) -> None:
        """Fills the function's body, up to its closing brace."""
        reader, scopes, locator = self._reader, self._scopes, self._locator
        body, first_uses = self._function.body, self._function.first_uses
        while scopes:
            match, scope = reader.read(_STATEMENT), scopes[-1]
            if mnemonic := match["mnemonic"]:
                text, guard = "".join(match["operands"].split()), match["guard"]
                operands = _OPERAND.findall(in_scalars(text, scope) if self._has_vectors else text)
                location = ptx_line(reader.line) if self._is_source else locator.location
                guard = guard and "".join(guard.split())
                instruction = Instruction(mnemonic, operands, guard, scope, location, reader.line)
                body.append(instruction)
                first_uses.setdefault(mnemonic, instruction)
            elif match["here"]:
                locator.move(*match.group("here", "caller", "callers"))
            elif label := match["label"]:
                if label in scope.labels:
                    raise UnsupportedPtx(f"the label {label} is defined twice")
                scope.labels.add(label)
                body.append(Label(label, scope))
            elif match["directive"]:
                self._declare(match["directive"], scope)
            elif match["brace"] == "}":
                scopes.pop()
            elif match["brace"]:
                if len(scopes) > MAX_NESTING:
                    raise UnsupportedPtx(f"braces nest deeper than {MAX_NESTING}")
                scopes.append(Scope(scope))
            elif match["other"]:
                raise UnsupportedPtx(f"the PTX {brief(match['other'][:200])} is not understood")
            elif match["other"] is not None:
                raise UnsupportedPtx(f"the PTX of {self._function.name} is cut short")

    def _declare(self, text: str, scope: Scope) -> None:
        body, owner = self._function.body, self._function.name
        if text.startswith(".branchtargets"):
            if not (body and isinstance(label := body.pop(), Label)):
                raise UnsupportedPtx(".branchtargets needs a label")
            scope.jump_tables[label.name] = re.findall(r"[\w$%]+", text)[1:]
            return
        for declared in [] if text.startswith(_IGNORED) else parse_declaration(text, owner):
            name = declared.name
            if isinstance(declared, Variable):
                # What outlives a launch is kept by its name, which another function may use too.
                is_kept = declared.space in ("global", "const")
                scope.variables[name] = replace(
                    declared, name=f"{owner}::{name}" if is_kept else name
                )
            elif declared.lanes > 1:
                declare_vector(declared, scope)
                self._has_vectors = True
            else:
                declared.add_to(scope)
