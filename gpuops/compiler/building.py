"""The two ways to get a source through NVRTC: whole, or cut down to what its kernel needs."""

import json
import re
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from gpuops.compiler.architectures import specific_macros
from gpuops.compiler.diagnostics import Diagnostic, errors_in
from gpuops.compiler.failures import dropped_note, error_from_log, name_error
from gpuops.compiler.includes import HeaderSearch, in_memory, is_saved_as, named_headers
from gpuops.compiler.nvcc_compatibility import Adaptations
from gpuops.compiler.nvrtc import NvrtcCall, NvrtcError, NvrtcOutput
from gpuops.compiler.source import Source
from gpuops.compiler.text import code_only
from gpuops.compiler.toolchain import toolchain
from gpuops.errors import CompileError, GpuopsError

_HAS_HOST_CODE = re.compile(r"<<<|\bmain\s*\(")


class Notes(NamedTuple):
    """What a cache entry holds beside the code."""

    lowered: list[str]
    declared: list[str] | None = None  # every kernel in the text, if the source was pruned
    warnings: list[str] = []  # noqa: RUF012


class NoSuchName(Exception):
    """The source is sound, but one of its expressions names no kernel.

    The arguments are the reason, and a note on the headers that were left out.
    """


class Build:
    def __init__(
        self,
        source: Source,
        options: tuple[str, ...],
        architecture: str,
        supplied: Sequence[Path],
        run: NvrtcCall,
    ) -> None:
        self._source, self._run = source, run
        self._search = HeaderSearch(source.name, source.options, supplied)
        self._adaptations = Adaptations(options, _predefined(architecture))
        self._whole_log = ""

    def whole(self) -> bytes:
        """A cache entry, which is empty if the source must be pruned."""
        source, adaptations = self._source, self._adaptations
        headers = named_headers(source.text, source.name, source.options)
        text, copies = source.text, dict[str, str]()
        if not all(map(is_saved_as, headers, headers.values())):
            text, copies = in_memory(text, source.name, source.options, headers)
        while True:
            options, more = adaptations.arguments()
            options = self._search.forcing_copies(options) if copies else options
            try:
                return _entry(self._run(text, options, copies | more))
            except NvrtcError as error:
                self._whole_log = error.log
                # Host code asks for stand-ins that the kernel does not need, and may clash with.
                if not (
                    adaptations.defer_macros(error.log)
                    or (
                        not _HAS_HOST_CODE.search(code_only(text))
                        and adaptations.adapt_to(error.log)
                    )
                ):
                    return b""

    def pruned(self) -> bytes:
        wanted = self._source.wanted
        if wanted != ():
            return self._pruned(wanted)
        try:
            return self._pruned(None)
        except GpuopsError:  # the text still tells which kernels there are
            return self._pruned(())

    def _pruned(self, wanted: Sequence[str] | None) -> bytes:
        # Most runs prune nothing, and need not load this.
        from gpuops.compiler.pruning.attempt import PrunedAttempt, PrunedError
        from gpuops.compiler.pruning.tokens import LimitPassed

        name, text = self._source.name, self._source.text
        try:
            attempt = PrunedAttempt(name, text, wanted, self._search, self._adaptations)
            return _entry(*attempt.compile(self._run))
        except LimitPassed as error:
            raise CompileError(
                f"{name} does not compile as it is, and its host code cannot be left out: {error}"
            ) from None
        except PrunedError as error:
            dropped = [include.name for include in error.dropped]
            if reason := name_error(error.log):
                raise NoSuchName(reason, dropped_note(dropped) if dropped else "") from None
            others = [] if error.has_host_code else self._errors_of_whole()
            raise error_from_log(error.log, name, dropped, others) from None

    def _errors_of_whole(self) -> list[Diagnostic]:
        """With no host code they are all true, and one may hide what the kernel lacks."""
        if not self._whole_log:  # the cache had the verdict
            self.whole()
        return errors_in(self._whole_log)


def _entry(
    output: NvrtcOutput, declared: list[str] | None = None, warnings: Sequence[str] = ()
) -> bytes:
    notes = json.dumps(Notes(output.lowered, declared, list(warnings))).encode()
    return b"\0".join([notes + b"\n" + output.log, output.ptx, output.cubin])


def _predefined(architecture: str) -> list[str]:
    """The macros of NVRTC and its headers that sources test most. Any other costs a compile."""
    major, minor = map(int, toolchain().version.split(".")[:2])
    version = 1000 * major + 10 * minor
    return [
        *("__CUDACC__=1", "__CUDACC_RTC__=1", "__NVCC__=1", "__cplusplus=201703L"),
        f"__CUDA_ARCH__={re.sub(r'[^0-9]', '', architecture)}0",
        *("__CUDA_ARCH_LIST__=__CUDA_ARCH__", "__CUDA_RUNTIME_H__=", "__DRIVER_TYPES_H__="),
        *specific_macros(architecture),
        *(f"__CUDACC_VER_MAJOR__={major}", f"__CUDACC_VER_MINOR__={minor}"),
        *(f"CUDA_VERSION={version}", f"CUDART_VERSION={version}"),
    ]
