"""Splits PTX into declarations and instructions. Judging the instructions comes later.

The text may be anyone's, so no pattern here takes more than linear time.
"""

import re
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace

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
from gpuops.emulator.ptx.vectors import in_scalars, is_vector, lanes_of
from gpuops.errors import brief

MAX_NESTING = 4096  # of braces

_PRAGMA = re.compile(r'\.pragma(?:\s*+"[^"\n]*+"\s*+,?)++;')
_TOP_LEVEL = re.compile(
    r"""\s*+(?P<start>) (?: \.(?:version|address_size)\s+[\d.]+ | \.target\s+\w+(?:\s*,\s*\w+)*+
             | \.file\b[^"\n]*+(?:"[^\n]*"(?:\s*+,\s*+\d++)*+)?
             | \.section\b[^}]*+\} | \.alias\b[^;]*+;
             | (?:\.(?:visible|weak|extern)\s+)*+ \.(?P<kind>entry|func)\b\s*+
               (?:\((?P<results>[^)]*+)\))? \s*+(?P<name>[\w$%]++)\s*+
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
# Passes read these operands before any lowering has judged them.
_LEAST_OPERANDS = {"bra": 1, "call": 1, "mov": 2, "ld": 2, "st": 2, "red": 2, "atom": 3}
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
                function = _function(match, module.scope)
                _BodyParser(reader, function, Locator(files), not files).parse()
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
    function.scope.parent = scope
    try:
        _BodyParser(reader, function, Locator({}, location), False).parse()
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


def _function(heading: re.Match[str], outer: Scope) -> Function:
    function = Function(heading["name"], [], [], [], is_kernel=heading["kind"] == "entry")
    function.scope.parent = outer
    for group, formals in ("results", function.results), ("parameters", function.parameters):
        for text in filter(str.strip, (heading[group] or "").split(",")):
            for formal in parse_declaration(text.strip(), function.name):
                formals += _in_memory(formal, function)
    return function


def _in_memory(formal: Variable | RegisterDeclaration, function: Function) -> list[Variable]:
    """Declares a formal. One in a register gets a variable to stand in for each of its lanes."""
    if isinstance(formal, RegisterDeclaration) and formal.bits >= 8 and not function.is_kernel:
        variables = []
        for lane in lanes_of(formal):
            size = lane.bits // 8
            variables.append(Variable(f"%%formal%{lane.name}", "param", size, function.name))
            function.register_formals[variables[-1]] = lane.name
            lane.add_to(function.scope)
    elif isinstance(formal, Variable) and formal.space == "param":
        variables = [formal]
    else:
        raise UnsupportedPtx(f"the type of the parameter {formal.name} is not supported")
    function.scope.variables.update({variable.name: variable for variable in variables})
    return variables


@dataclass
class _Braces:
    """A label holds in all of them, but a declaration only from its own place on."""

    whole: Scope
    rest: Scope
    start: int  # of `rest`, in the body
    depth: int  # of `rest`


class _BodyParser:
    def __init__(
        self, reader: _Reader, function: Function, locator: Locator, is_source: bool
    ) -> None:
        """With `is_source`, the PTX has no line information, and its own lines serve."""
        self._reader, self._function, self._locator = reader, function, locator
        self._is_source, self._has_vectors = is_source, bool(function.register_formals)
        self._open = [_Braces(function.scope, function.scope, 0, 0)]
        self._namesakes = Counter[str]()

    def parse(self) -> None:
        """Fills the function's body, up to its closing brace."""
        reader, opened, locator = self._reader, self._open, self._locator
        body, first_uses = self._function.body, self._function.first_uses
        while opened:
            match, braces = reader.read(_STATEMENT), opened[-1]
            if mnemonic := match["mnemonic"]:
                text, guard, scope = "".join(match["operands"].split()), match["guard"], braces.rest
                operands = _OPERAND.findall(in_scalars(text, scope) if self._has_vectors else text)
                if (
                    len(operands) < _LEAST_OPERANDS.get(mnemonic.partition(".")[0], 0)
                    or "{}" in text
                ):
                    raise UnsupportedPtx(f"`{mnemonic[:200]}` lacks an operand")
                location = ptx_line(reader.line) if self._is_source else locator.location
                guard = guard and "".join(guard.split())
                instruction = Instruction(mnemonic, operands, guard, scope, location, reader.line)
                body.append(instruction)
                first_uses.setdefault(mnemonic, instruction)
            elif match["here"]:
                locator.move(*match.group("here", "caller", "callers"))
            elif label := match["label"]:
                if label in braces.whole.labels:
                    raise UnsupportedPtx(f"the label {label} is defined twice")
                braces.whole.labels.add(label)
                body.append(Label(label, braces.whole))
            elif match["directive"]:
                self._follow(match["directive"], braces)
            elif match["brace"] == "}":
                opened.pop()
            elif match["brace"]:
                opened.append(self._inside(braces))
            elif match["other"]:
                raise UnsupportedPtx(f"the PTX {brief(match['other'][:200])} is not understood")
            elif match["other"] is not None:
                raise UnsupportedPtx(f"the PTX of {self._function.name} is cut short")

    def _inside(self, outer: _Braces) -> _Braces:
        if outer.depth >= MAX_NESTING:
            raise UnsupportedPtx(f"braces nest deeper than {MAX_NESTING}")
        scope = Scope(outer.rest)
        return _Braces(scope, scope, len(self._function.body), outer.depth + 1)

    def _follow(self, directive: str, braces: _Braces) -> None:
        body = self._function.body
        if directive.startswith(".branchtargets"):
            if not (body and isinstance(label := body.pop(), Label)):
                raise UnsupportedPtx(".branchtargets needs a label")
            braces.whole.jump_tables[label.name] = re.findall(r"[\w$%]+", directive)[1:]
        elif not directive.startswith(_IGNORED):
            for declared in parse_declaration(directive, self._function.name):
                self._declare(declared, braces)

    def _declare(self, declared: Variable | RegisterDeclaration, braces: _Braces) -> None:
        scope, name = braces.rest, declared.name
        if isinstance(declared, RegisterDeclaration) and declared.family_size is not None:
            name += "0"
        hides = scope.find_register(name) or scope.find_variable(name) or is_vector(name, scope)
        if hides and len(self._function.body) > braces.start:
            rest = self._inside(braces)
            braces.rest, braces.start, braces.depth = rest.rest, rest.start, rest.depth
        if isinstance(declared, Variable):
            braces.rest.variables[name] = self._apart(declared, bool(hides))
        else:
            self._has_vectors |= declared.lanes > 1
            for lane in lanes_of(declared):
                lane.add_to(braces.rest)

    def _apart(self, variable: Variable, hides: bool) -> Variable:
        """Equal variables share their memory. That suits only those that end with their braces."""
        if variable.space in ("param", "local") and not hides:
            return variable
        self._namesakes[variable.name] += 1
        number = self._namesakes[variable.name] + hides
        owner = variable.owner + f"#{number}" * (number > 1)
        if variable.space in ("global", "const"):  # these outlive a launch, and are kept by name
            return replace(variable, name=f"{owner}::{variable.name}")
        return replace(variable, owner=owner)
