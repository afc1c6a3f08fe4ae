"""Decides what stays of a source, and what more can go when NVRTC refuses that.

Nothing here may change which function a call picks, or what a name means. So a function that
does not compile loses only its body, and a type or a variable leaves an incomplete type behind.
"""

import re
from collections import defaultdict
from collections.abc import Iterable, Sequence

from gpuops.compiler.diagnostics import Diagnostic
from gpuops.compiler.pruning.declarations import Declaration, Splitter
from gpuops.compiler.pruning.host_headers import HOST_ONLY
from gpuops.compiler.pruning.preprocessor import Preprocessor
from gpuops.compiler.pruning.reach import reached
from gpuops.compiler.pruning.tokens import is_identifier, tokens_of

_HOST_CALL = re.compile(r"cu(?:da|blas|dnn)[A-Z]\w*|fprintf|cout|cerr|throw|TORCH_CHECK")
# No argument can have a class that does not exist, so no call can pick an overload for it.
_NO_SUCH_CLASS = re.compile(
    r'namespace "(?:at|c10|torch)" has no member (?:class )?"[A-Z]'
    rf'|namespace "std" has no member (?:class )?"(?:{HOST_ONLY.pattern})"'
)
_LEFT_OUT = re.compile(r"// gpuops left out (\d+)")


class Selection:
    def __init__(self, source: Preprocessor, wanted: Sequence[str] | None, for_nvcc: bool) -> None:
        """`wanted` holds C++ names, or is None for every kernel."""
        self._source, self.for_nvcc = source, for_nvcc or "<<<" in source.words
        self._words = list(source.words)  # with "" for one that is gone
        splitter = Splitter(source.words, self._starts_line)
        self.declarations = list(splitter.declarations(0, len(source.words)))
        self.kernels = [found for found in self.declarations if found.is_kernel]
        self._causes: dict[Declaration, list[Diagnostic]] = defaultdict(list)
        self._stubbed: dict[int, Declaration] = {}  # by where the body was
        self._gone: set[Declaration] = set()
        if wanted is None:
            self._wanted = set(self.kernels)
            self._roots = {name for kernel in self.kernels for name in kernel.names}
        else:
            self._wanted = {k for k in self.kernels if any(_fits(name, k) for name in wanted)}
            self._roots = {token.text for name in wanted for token in tokens_of(name)}
        self._drop_what_is_plain(asks_for_instance=any("<" in name for name in wanted or ()))
        self._reach()

    def words(self) -> list[str]:
        words = [""] * len(self._words)
        for found in self._kept:
            words[found.start : found.stop] = self._words[found.start : found.stop]
        inside = bytearray(len(words))
        for found in self.declarations:
            inside[found.start : found.stop] = b"\1" * (found.stop - found.start)
        return [
            new if flag else old for new, old, flag in zip(words, self._words, inside, strict=True)
        ]

    def undeclared(self) -> set[str]:
        """The words that are used, and that the user's files do not declare."""
        return self._used - {name for found in self._kept for name in found.names}

    def may_run(self, found: Declaration) -> bool:
        """Whether it can be device code. Under nvcc, a plain function is for the host."""
        return found.kind != "function" or found.is_for_device or not self.for_nvcc

    def at_fault(self, errors: Iterable[Diagnostic]) -> list[tuple[Diagnostic, list[Declaration]]]:
        """Each error, with the declarations on its line. A member stands in place of its class."""
        on_line: dict[tuple[str, int], dict[Declaration, None]] = defaultdict(dict)
        for found in sorted(self._kept, key=lambda kept: kept.start):
            owners = {n: m for m in found.members for n in range(m.start, m.stop)}
            for position in range(found.start, found.stop):
                if self._words[position]:
                    origin = self._source.origins[position]
                    for line in range(origin.written[0].line, origin.written[-1].line + 1):
                        on_line[origin.file, line][owners.get(position, found)] = None
        return [(error, list(on_line[error.file, error.line])) for error in errors]

    def leave_out(self, errors: Iterable[Diagnostic]) -> bool:
        """Removes what these errors are in, where that is safe. False if nothing could go."""
        changed: set[Declaration] = set()
        for error, suspects in self.at_fault(errors):
            # Of several on one line, host code is the likeliest, and a whole class the least.
            suspects.sort(key=lambda found: (bool(found.members), found.is_for_device))
            for found in suspects:
                if found in changed or self._remove(found, error):
                    changed.add(found)
                    self._causes[found].append(error)
                    break
        if changed:
            self._reach()
        return bool(changed)

    def stubs_in(self, ptx: str) -> list[Declaration]:
        """The functions that lost their bodies, and are called after all."""
        return [self._stubbed[int(body)] for body in dict.fromkeys(_LEFT_OUT.findall(ptx))]

    def restore(self, functions: Iterable[Declaration]) -> bool:
        """Puts back bodies that went untried, for NVRTC to judge. False if there are none."""
        untried = [found for found in functions if not self._causes[found]]
        for found in untried:
            del self._stubbed[found.body or 0]
            self._words[found.start : found.stop] = self._source.words[found.start : found.stop]
        self._reach()
        return bool(untried)

    def explain(
        self, errors: Sequence[Diagnostic], called: Iterable[Declaration] = ()
    ) -> list[Diagnostic]:
        """The errors, after the earlier ones whose removals led to them."""
        chain = [*(cause for found in called for cause in self._causes[found]), *errors]
        others = {found: causes for found, causes in self._causes.items() if found in self._gone}
        while True:
            words = set(re.findall(r"\w+", "".join(error.text for error in chain)))
            for error, suspects in self.at_fault(chain):
                if "complete" in error.message:  # which need not name the incomplete type
                    words = words.union(*map(self._uses, suspects))
            if not (named := [found for found in others if words.intersection(found.names)]):
                return list(dict.fromkeys(chain))
            chain[:0] = [cause for found in named for cause in others.pop(found)]

    def _starts_line(self, position: int) -> bool:
        before, origin = self._source.origins[position - 1 : position + 1]
        return (before.file, before.written[-1].line) != (origin.file, origin.written[0].line)

    def _reach(self) -> None:
        present = [
            found for found in self.declarations if any(self._words[found.start : found.stop])
        ]
        self._kept, self._used = reached(present, self._roots, self._source.words, self._uses)

    def _uses(self, found: Declaration) -> set[str]:
        words = ["", *filter(None, self._words[found.start : found.stop]), ""]
        return {
            word
            for before, word, after in zip(words, words[1:], words[2:], strict=False)
            if is_identifier(word) and (before not in (".", "->") or after == "::")
        }

    def _drop_what_is_plain(self, asks_for_instance: bool) -> None:
        """Most host code can be told at sight, which saves compiles."""
        kernel_names = {name for kernel in self._wanted for name in kernel.names}
        for found in self.declarations:
            if found.is_instantiation:
                # It only makes code for others to link to, unless it is the kernel asked for.
                if asks_for_instance or kernel_names.isdisjoint(found.names):
                    self._replace(found.start, found.stop)
            elif found.is_kernel and found not in self._wanted:
                if not kernel_names.isdisjoint(found.names):
                    self._replace(found.start, found.stop)
            else:
                for function in found.members or [found]:
                    if function.kind == "function" and not function.is_for_device:
                        self._drop_if_for_host(function, function is not found, kernel_names)

    def _drop_if_for_host(self, found: Declaration, is_member: bool, kernels: set[str]) -> None:
        words = self._words[found.start : found.stop]
        is_wrapper = self.for_nvcc and not is_member and kernels.intersection(found.names)
        if is_wrapper or "__host__" in found.specifiers or ("<<<" in words and not is_member):
            self._replace(found.start, found.stop)
        elif "<<<" in words or any(map(_HOST_CALL.fullmatch, words)):
            self._stub(found)

    def _remove(self, found: Declaration, error: Diagnostic) -> bool:
        if found in self._wanted or found in self._gone:
            return False
        if found.kind == "function":
            is_in_head = found.body is None or error.line < self._line_of(found.body)
            if not (is_in_head or found.is_kernel) and self._stub(found):
                return True
        if not self._can_go(found, error):
            return False
        is_named = found.kind == "entity" and not (found.is_specialisation or found.qualifiers)
        tombstones = [f"struct {name};" for name in dict.fromkeys(found.names) if is_named]
        self._replace(found.start, found.stop, " ".join(tombstones))
        self._gone.add(found)
        return True

    def _can_go(self, found: Declaration, error: Diagnostic) -> bool:
        if found.kind == "other":
            is_false = "static assertion failed" in error.message
            return bool(found.specifiers & {"using", "static_assert"}) and not is_false
        if found.is_kernel or found.is_instantiation or _NO_SUCH_CLASS.match(error.message):
            return True
        namesakes = [
            other
            for other in self._kept
            if other is not found and set(other.names).intersection(found.names)
        ]
        if found.is_specialisation:  # without it, its template would be used in silence
            is_for_host = found.kind == "function" and not found.is_for_device
            return self.for_nvcc and (
                is_for_host or (not namesakes and "is not a" in error.message)
            )
        if found.kind == "entity":  # but `using lib::exp;` may bring overloads
            return "using" not in found.specifiers or "=" in self._words[found.start : found.stop]
        if not found.is_for_device:
            return not self.may_run(found)
        is_member = found not in self._kept
        return not is_member and found.names != ["operator"] and not self._is_called(found)

    def _is_called(self, function: Declaration) -> bool:
        others = (found for found in self._kept if found.names != function.names)
        return any(map(set(function.names).intersection, [self._roots, *map(self._uses, others)]))

    def _stub(self, found: Declaration) -> bool:
        # A body that gives a constant or the return type can matter without being called.
        if found.body is None or found.body in self._stubbed:
            return False
        if found.specifiers & {"constexpr", "auto", "decltype"}:
            return False
        self._stubbed[found.body] = found
        self._replace(found.body, found.stop, f"GPUOPS_LEFT_OUT({found.body})")
        return True

    def _replace(self, start: int, stop: int, text: str = "") -> None:
        self._words[start:stop] = [text, *[""] * (stop - start - 1)]

    def _line_of(self, position: int) -> int:
        return self._source.origins[position].written[0].line


def _fits(name: str, kernel: Declaration) -> bool:
    bare = "".join(re.split(r"[<(]", name)[0].split()).removeprefix("::")
    return f"::{kernel.full_name}".endswith(f"::{bare}") or bare == kernel.names[-1]
