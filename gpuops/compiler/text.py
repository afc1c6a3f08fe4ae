"""Source files as editors save them, turned into the plain text that NVRTC reads."""

import codecs
import logging
import re
from collections.abc import Iterable
from functools import lru_cache
from pathlib import Path

# GB 18030 also fits GBK and Big5, and Latin-1 fits any bytes. None can hide a line's end.
_ENCODINGS = ["utf_8", "utf_16", "utf_32", "cp932", "gb18030", "latin_1"]
_NOT_CODE = re.compile(
    r"""//(?:\\\n|[^\n])* | /\*.*?\*/ | R"(\w*)\(.*?\)\1" | "(?:\\.|[^"\\\n])*"
        | (?<![0-9a-fA-F])'(?:\\.|[^'\\\n])*'""",
    re.VERBOSE | re.DOTALL,
)


@lru_cache(maxsize=256)
def decode(data: bytes, path: Path) -> str:
    from charset_normalizer import from_bytes  # slow to load, and some runs read no source

    # With no chunk to score, the best reading is the valid one with the fewest characters.
    # Scores are meant for prose: on code they take UTF-8 and Shift-JIS for Latin-1.
    readings = from_bytes(
        data.removeprefix(codecs.BOM_UTF8),
        cp_isolation=_ENCODINGS,
        steps=1,
        chunk_size=0,
        preemptive_behaviour=False,
    )
    texts = ((reading.encoding, plain(str(reading))) for reading in readings)
    _warn_if_the_code_differs(path, texts)
    return plain(str(readings.best()))


def _warn_if_the_code_differs(path: Path, readings: Iterable[tuple[str, str]]) -> None:
    """The first is a guess. What is a backslash in one encoding is half a character in another."""
    (guess, text), *others = readings
    for encoding, other in others:
        pairs = zip(_lines_of_code(text), _lines_of_code(other), strict=False)
        if line := next((n for n, (a, b) in enumerate(pairs, start=1) if a != b), None):
            logging.getLogger("gpuops").warning(
                f"warning: {path} is read as {guess}, which is a guess. As {encoding}, line {line} "
                "would hold other code. Save the file as UTF-8 to be sure."
            )
            return


def _lines_of_code(text: str) -> list[str]:
    return [line.strip() for line in uncommented(text).split("\n")]


def uncommented(text: str) -> str:
    def without_comment(match: re.Match[str]) -> str:
        return "\n" * match[0].count("\n") if match[0].startswith("/") else match[0]

    return _NOT_CODE.sub(without_comment, text)


def read_source(path: Path) -> str:
    return decode(path.read_bytes(), path)


def plain(text: str) -> str:
    """Without a byte-order mark, and with one kind of line ending."""
    return re.sub(r"\r\n?", "\n", text.removeprefix("\ufeff"))


def blank(text: str) -> str:
    """Spaces in place of all but the line endings, so that what follows keeps its position."""
    return re.sub(r"[^\n]", " ", text)


def code_only(text: str) -> str:
    """With comments and quoted literals blanked."""
    return _NOT_CODE.sub(lambda match: blank(match[0]), text)
