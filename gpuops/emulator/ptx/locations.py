"""Source lines, from `.file` and `.loc`."""

import re

from gpuops.emulator.ptx.syntax import Location, SourceLine

_MAX_CALLERS = 64
_POSITION = r"\d{1,10}\s+\d{1,10}\s+\d{1,10}(?!\d)"  # a file, a line and a column
# What follows `.loc`. `called_from` is no PTX: `mend_locations` writes it.
LOC_OPERANDS = (
    rf"(?P<here>{_POSITION})"
    rf"(?:\s*,\s*function_name\s+[\w$.]+(?:\s*\+\s*\d+)?\s*,\s*inlined_at\s+(?P<caller>{_POSITION})"
    r'|,\ called_from\ "(?P<callers>[^"\n]*)")?'
)
_FILE = re.compile(r'\.file\s+(\d{1,10})\s+"((?:[^"\\\n]|\\.)*+)"')
_ESCAPE = re.compile(rb"\\(?:([0-3][0-7]{2})|(.))")
_INLINE_ASSEMBLY = re.compile(r"// begin inline asm.*?(?:// end inline asm|\Z)", re.DOTALL)
_WHOLE_LOC = re.compile(r"\.loc[ \t][^;\n]{0,400}$", re.MULTILINE)
_CALLERS_IN_COMMENT = re.compile(r'(\.loc(?:[ \t]++\d++){3})[ \t]*+//[^@\n]{0,400}+@(\[[^"\\\n]*)')
_CALLER = re.compile(r"\[ ([^\[\n]+?):(\d{1,10}):")


def mend_locations(ptx: str) -> str:
    """Of Triton's PTX, before its comments go. Lines keep their numbers."""
    if "LLVM NVPTX" not in ptx[:200]:
        return ptx
    # Since 3.9, each line of inline assembly counts as one more line of the source.
    ptx = _INLINE_ASSEMBLY.sub(lambda block: _WHOLE_LOC.sub("", block[0]), ptx)
    # In 3.6, an inlined line has its callers only in a comment: @[ file.py:8:44 @[ ... ] ]
    return _CALLERS_IN_COMMENT.sub(r'\1, called_from "\2"', ptx) if "@[" in ptx else ptx


def own_line(location: Location) -> Location:
    """The innermost one in the kernel's own file, and not in a header or a library."""
    return next(((line,) for line in location if line.file == location[-1].file), ())


def source_files(ptx: str) -> dict[int, str]:
    return {int(number): _unescape(name) for number, name in _FILE.findall(ptx)}


def _unescape(name: str) -> str:
    """File names come with C's escapes, and the bytes of non-ASCII characters in octal."""
    escaped = name.encode(errors="replace")
    plain = _ESCAPE.sub(lambda found: found[2] or bytes([int(found[1], 8)]), escaped)
    return plain.replace(b"\0", b"").decode(errors="replace")


class BorrowedLocation(tuple[SourceLine, ...]):
    """Of code that belongs to no line. The line before it is a good guess for a fault's message."""


class Locator:
    """Follows the `.loc` directives of one function."""

    def __init__(self, files: dict[int, str], location: Location = ()) -> None:
        self.location, self._files = location, files
        self._known: dict[tuple[str, ...], Location] = {}

    def move(self, here: str, caller: str | None, callers: str | None) -> None:
        file, line, _ = position = tuple(here.split())
        outer: Location = ()
        if caller:
            outer = self._known.get(tuple(caller.split()), ())
        elif callers:
            outer = tuple(
                SourceLine(self._path(name), int(n)) for name, n in _CALLER.findall(callers)
            )
        if len(outer) > _MAX_CALLERS:
            outer = (*outer[: _MAX_CALLERS - 1], outer[-1])
        if int(line):
            self.location = (SourceLine(self._files.get(int(file), "?"), int(line)), *outer)
        else:
            self.location = BorrowedLocation(self.location)
        self._known[position] = self.location

    def _path(self, name: str) -> str:
        paths = [path for path in self._files.values() if path.endswith(f"/{name}")]
        return paths[0] if len(paths) == 1 else name
