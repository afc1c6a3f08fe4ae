"""Compiles a pruned source, and prunes more for as long as NVRTC's errors allow."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from gpuops.compiler.diagnostics import Diagnostic, errors_in
from gpuops.compiler.includes import HeaderSearch
from gpuops.compiler.nvcc_compatibility import Adaptations
from gpuops.compiler.nvrtc import NvrtcCall, NvrtcError, NvrtcOutput
from gpuops.compiler.pruning.host_headers import (
    HOST_LIBRARY,
    HOST_ONLY,
    is_well_known,
    stand_ins,
    standard_library,
)
from gpuops.compiler.pruning.preprocessor import Include, Preprocessor, Span
from gpuops.compiler.pruning.rewriting import rewritten
from gpuops.compiler.pruning.selection import Selection
from gpuops.compiler.pruning.tokens import LimitPassed

MAX_COMPILES = 40

_SKIPPED = re.compile(r"#error directive: gpuops skipped (\d+)")
_NOT_IN_STD = re.compile(r'namespace "std" has no member (?:class )?"(\w+)"')


class Pruned(NamedTuple):
    output: NvrtcOutput
    kernels: list[str]  # all that the text declares
    warnings: list[str]


class PrunedError(NvrtcError):
    def __init__(self, log: str, dropped: Sequence[Include], has_host_code: bool) -> None:
        super().__init__(log)
        self.dropped, self.has_host_code = dropped, has_host_code


class PrunedAttempt:
    def __init__(
        self,
        name: str,
        text: str,
        wanted: Sequence[str] | None,
        search: HeaderSearch,
        adaptations: Adaptations,
    ) -> None:
        self._name, self._text, self._wanted = name, text, wanted
        self._search, self._adaptations = search.without(HOST_LIBRARY), adaptations
        self._forced: set[Span] = set()
        self._has_libcudacxx = False
        self._dropped: list[Include] = []
        self._read()

    def compile(self, run: NvrtcCall) -> Pruned:
        for _ in range(MAX_COMPILES):
            try:
                output = run(*self._arguments())
            except NvrtcError as error:
                if not self._adapt_to(error.log):
                    raise self._failure(
                        self._selection.explain(errors_in(error.log)), error.log
                    ) from None
                continue
            if not (called := self._selection.stubs_in(output.ptx.decode(errors="replace"))):
                return Pruned(output, self._kernels(), self._warnings())
            if not self._selection.restore(called):
                raise self._failure(self._selection.explain([], called))
        raise LimitPassed(f"it still fails after {MAX_COMPILES} compiles")

    def _read(self) -> None:
        definitions = self._adaptations.definitions()
        source = Preprocessor(self._name, self._text, self._search, definitions, self._forced)
        for_nvcc = "main" in source.words or any(
            not (include.path or self._search.is_supplied(include.name))
            for include in source.includes
        )
        self._source, self._selection = source, Selection(source, self._wanted, for_nvcc)

    def _arguments(self) -> tuple[str, Sequence[str], dict[str, str]]:
        source, used = self._source, self._selection.undeclared()
        spans, headers = dict[Span, str](), dict[str, str]()
        for number, span in enumerate(source.skipped()):
            if source.texts[span.file].count("\n", span.start, span.stop) > 1:
                spans[span] = f"\n#error gpuops skipped {number}"
        self._dropped = []
        for include in source.includes:
            if include.path:
                new = f'#include "{include.path}"'
            elif (brought := stand_ins(include.name, used, self._search)) is not None:
                self._dropped.append(include)
                stand_in = f"gpuops_in_place_of/{include.name}"
                headers[stand_in] = "".join(f"#include <{header}>\n" for header in brought)
                new = f'#include "{stand_in}"'
            else:
                continue
            if spans.setdefault(include.span, new) != new:  # a macro names one, then another
                raise LimitPassed(f"one #include names several files, at line {include.line}")
        headers |= rewritten(source, self._selection.words(), spans)
        first = ["gpuops/pruned.h"]
        if self._has_libcudacxx:
            first += standard_library([include.name for include in source.includes], self._search)
        options, more = self._adaptations.arguments(first)
        return headers.pop(self._name), self._search.forcing_copies(options), headers | more

    def _adapt_to(self, log: str) -> bool:
        """Changes the next attempt. False if nothing is left to try."""
        if skipped := _SKIPPED.search(log):
            span = self._source.skipped()[int(skipped[1])]
            if span in self._forced:
                return False
            self._forced.add(span)
            self._read()
            return True
        errors = errors_in(log)
        return (
            self._adaptations.adapt_to(log)
            or self._fall_back_on_libcudacxx(errors)
            or self._selection.leave_out(errors)
        )

    def _fall_back_on_libcudacxx(self, errors: Sequence[Diagnostic]) -> bool:
        """It takes seconds, so host code does not call for it."""
        if self._has_libcudacxx or not self._search.is_supplied("cuda/std/utility"):
            return False
        for error, suspects in self._selection.at_fault(errors):
            lacking = _NOT_IN_STD.match(error.message)
            if lacking and not HOST_ONLY.fullmatch(lacking[1]):
                self._has_libcudacxx |= not suspects or any(map(self._selection.may_run, suspects))
        return self._has_libcudacxx

    def _kernels(self) -> list[str]:
        names = []
        for kernel in self._selection.kernels:
            if kernel.body is None and not kernel.is_instantiation:
                continue
            arguments = " ".join(self._source.words[n] for n in kernel.arguments or ())
            arguments = re.sub(r"(?<![\w,]) | (?![\w-])|(?<=<) ", "", arguments)
            is_open = kernel.is_template or kernel.is_instantiation or kernel.is_specialisation
            names.append(kernel.full_name + (arguments or "<...>" * is_open))
        return list(dict.fromkeys(names))

    def _warnings(self) -> list[str]:
        unknown = {drop.name: drop for drop in self._dropped if not is_well_known(drop.name)}
        return [
            f"warning: {Path(drop.span.file).name}:{drop.line}: {name} is not found, and is left "
            "out. If its macros or overloads bear on the kernel, add its folder with the option -I."
            for name, drop in unknown.items()
        ]

    def _failure(self, errors: Sequence[Diagnostic], log: str = "") -> PrunedError:
        log = "\n\n".join(error.text for error in errors) or log
        return PrunedError(log, self._dropped, self._selection.for_nvcc or bool(self._dropped))
