"""Finds the declarations that a kernel may depend on. It errs on the side of too many.

A name reaches everything of that name, so every overload and specialisation stays.
"""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence

from gpuops.compiler.pruning.declarations import Declaration

# The language or a library calls these, and the user's code need not name them.
_IMPLICIT = {"operator", "begin", "end", "get", "swap"}
_LIBRARIES = {"std", "cuda", "cub", "thrust", "cooperative_groups"}


def reached(
    declarations: Sequence[Declaration],
    roots: Iterable[str],
    words: Sequence[str],
    uses: Callable[[Declaration], set[str]],
) -> tuple[set[Declaration], set[str]]:
    """The declarations to keep, and every word in them."""
    types = {
        name
        for found in declarations
        if found.kind == "entity" and not found.is_specialisation
        for name in found.names
    }
    primaries = {
        name for found in declarations if not found.is_specialisation for name in found.names
    }
    by_word: dict[str, list[Declaration]] = defaultdict(list)
    pending = []
    for found in declarations:
        if _is_needed_unnamed(found, primaries):
            pending.append(found)
        keys = {*found.names, *types.intersection(found.qualifiers)}
        if found.is_for_device and found.parameters and not found.is_kernel:
            # A library's template may find it by the type of an argument.
            keys |= types.intersection(words[found.parameters : found.body or found.stop])
        for key in keys:
            by_word[key].append(found)

    seen, kept = set(roots), set[Declaration]()
    pending += [found for word in seen for found in by_word[word]]
    while pending:
        if (found := pending.pop()) not in kept:
            kept.add(found)
            fresh = uses(found) - seen
            seen |= fresh
            pending += [other for word in fresh for other in by_word[word]]
    return kept, seen


def _is_needed_unnamed(found: Declaration, primaries: set[str]) -> bool:
    return (
        found.kind == "other"
        or (found.kind == "function" and not _IMPLICIT.isdisjoint(found.names))
        or not _LIBRARIES.isdisjoint(found.scope[:1])
        or (found.is_specialisation and primaries.isdisjoint(found.names))
    )
