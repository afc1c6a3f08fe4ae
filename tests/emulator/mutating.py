"""A mutation fuzzer for PTX. A mutant depends only on its text and its seed."""

import random
import re

_TOKEN = re.compile(r"(\.[\w:]+|[\w$%]+|\S)")
_NUMBERS = ["0", "1", "-1", "3", "09", "0x", "0xFFFFFFFF", "99999999999", str(2**64), "9" * 5000]
_NUMBERS += ["1e999", "1e39", "-.5", "0f7FC00000", "0d7FEFFFFFFFFFFFFF", "0f0", "(1+2)", "٣"]
_MODIFIERS = _TOKEN.findall(
    ".pred .b8 .b16 .b32 .b64 .b128 .u8 .s16 .u32 .s64 .f16 .f16x2 .bf16 .f32 .f64 .v2 .v4 .v8 "
    ".reg .param .local .shared .const .global .rz .rni .sat .ftz .wide .hi .cc .volatile .uni "
    ".extern .func .entry .loc .file .section .align .pragma .branchtargets"
)
_MARKS = [*'{}[]()<>,;:|!@+-=_."\\%$#\0\né', "/*", "//", "[]", "{}", "()", "%tid", "WARP_SZ"]


def mutant(text, seed):
    rng = random.Random(seed)
    for _ in range(rng.choice([1, 1, 1, 2, 4])):
        text = rng.choice([_change_a_token] * 4 + [_change_a_line])(text, rng)
    return text


def _change_a_token(text, rng):
    pieces = _TOKEN.split(text + " ;")  # tokens, with the space between them
    at = rng.randrange(1, len(pieces), 2)
    old, others = pieces[at], pieces[1::2]
    # A token of the same kind often leaves the text legal, and so gets further.
    own = _NUMBERS if old[0].isdigit() else _MODIFIERS if old[0] == "." else _MARKS
    alike = rng.choice([token for token in others if _kind(token) == _kind(old)])
    new = rng.choice([alike, alike, rng.choice(own), rng.choice(own), rng.choice(others)])
    pieces[at] = rng.choice([new, new, new, new, "", old + new, f"{new} {old}", old * 2])
    if rng.random() < 0.02:  # for patterns that backtrack, and for recursion
        pieces[at] = "".join(pieces[at : at + rng.choice([1, 2, 4, 8])])[:20] * 5000
    return "".join(pieces)[:-2]


def _kind(token):
    return "0" if token[0].isdigit() else "a" if token[0].isalpha() else token[0]


def _change_a_line(text, rng):
    lines = text.split("\n")
    at, other = rng.randrange(len(lines)), rng.choice(lines)
    line, cut = lines[at], rng.randint(0, len(lines[at]))
    if rng.random() < 0.1:
        return "\n".join([*lines[:at], line[:cut]])
    lines[at : at + 1] = rng.choice([[], [other], [other, line], [line[:cut]], [line[cut:]]])
    return "\n".join(lines)
