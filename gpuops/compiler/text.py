"""Source files as editors save them, turned into the plain text that NVRTC reads."""

import codecs
import re
from pathlib import Path

_WIDE_MARKS = {
    codecs.BOM_UTF32_LE: "utf-32",  # begins with UTF-16's mark
    codecs.BOM_UTF32_BE: "utf-32",
    codecs.BOM_UTF16_LE: "utf-16",
    codecs.BOM_UTF16_BE: "utf-16",
}
_NOT_CODE = re.compile(
    r"""//(?:\\\n|[^\n])* | /\*.*?\*/ | R"(\w*)\(.*?\)\1" | "(?:\\.|[^"\\\n])*"
        | (?<![0-9a-fA-F])'(?:\\.|[^'\\\n])*'""",
    re.VERBOSE | re.DOTALL,
)


def has_byte_order_mark(data: bytes) -> bool:
    return data.startswith((codecs.BOM_UTF8, *_WIDE_MARKS))


def decode(data: bytes) -> str:
    for mark, encoding in _WIDE_MARKS.items():
        if data.startswith(mark):
            return plain(data.decode(encoding, errors="replace"))
    try:
        return plain(data.decode())
    except UnicodeDecodeError:
        return plain(data.removeprefix(codecs.BOM_UTF8).decode("latin-1"))


def read_source(path: Path) -> str:
    return decode(path.read_bytes())


def plain(text: str) -> str:
    """Without a byte-order mark, and with one kind of line ending."""
    return re.sub(r"\r\n?", "\n", text.removeprefix("\ufeff"))


def blank(text: str) -> str:
    """Spaces in place of all but the line endings, so that what follows keeps its position."""
    return re.sub(r"[^\n]", " ", text)


def code_only(text: str) -> str:
    """With comments and quoted literals blanked."""
    return _NOT_CODE.sub(lambda match: blank(match[0]), text)
