"""Carries changes to the preprocessed words back into the files. Lines keep their numbers."""

from collections import defaultdict
from collections.abc import Mapping, Sequence

from gpuops.compiler.pruning.preprocessor import Origin, Preprocessor, Span


def rewritten(
    source: Preprocessor, words: Sequence[str], spans: Mapping[Span, str]
) -> dict[str, str]:
    """Each file's text, with `words` in place of the source's own and with `spans` replaced."""
    edits: dict[str, dict[tuple[int, int], str]] = defaultdict(dict)
    for span, text in spans.items():
        edits[span.file][span.start, span.stop] = text

    # A header that is included twice has each origin twice, and can change only if the two agree.
    wishes: dict[tuple[str, int], tuple[Origin, str | None]] = {}
    for position, origin in enumerate(source.origins):
        if position == origin.first:
            key, wish = (origin.file, origin.written[0].start), _wish(source, origin, words)
            wishes[key] = origin, wish if key not in wishes or wishes[key][1] == wish else None
    for origin, wish in wishes.values():
        if wish is not None:
            # Token by token, since directives may stand among a macro's arguments.
            for token in origin.written:
                edits[origin.file][token.start, token.stop], wish = wish, ""
    return {file: _edited(text, edits[file]) for file, text in source.texts.items()}


def _wish(source: Preprocessor, origin: Origin, words: Sequence[str]) -> str | None:
    """What the origin should be, or None if it stays."""
    if origin.made is origin.written:  # no macro
        word = words[origin.first]
        return None if word == source.words[origin.first] else word
    place = slice(origin.first, origin.first + len(origin.made))
    if words[place] == source.words[place]:
        return None
    # One macro call may make a kernel and its launcher. What is left of it is then written out.
    left = [word for word in words[place] if word]
    is_recursive = any(token.text in token.hidden and token.text in left for token in origin.made)
    if is_recursive:  # NVRTC would expand it a second time
        return None
    return " ".join(_as_operator(word) if word.startswith("#") else word for word in left)


def _as_operator(pragma: str) -> str:
    return f'_Pragma("{pragma.partition("pragma")[2].partition("/")[0].strip()}")'


def _edited(text: str, edits: Mapping[tuple[int, int], str]) -> str:
    parts, done = [], 0
    for (start, stop), new in sorted(edits.items()):
        if start >= done:  # or else it lies inside a branch that is gone
            lines = text.count("\n", start, stop) - new.count("\n")
            parts += [text[done:start], new, "\n" * lines or " "]
            done = stop
    return "".join([*parts, text[done:]])
