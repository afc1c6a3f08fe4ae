"""Source in, compiled program out."""

import copy
import json
import logging
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cache, cached_property

from gpuops.compiler.architectures import architecture_for
from gpuops.compiler.assembling import ASSEMBLER_OPTIONS, assemble, require_legal, require_target
from gpuops.compiler.building import Build, NoSuchName, Notes
from gpuops.compiler.cache import cached, fingerprint
from gpuops.compiler.cccl import cccl
from gpuops.compiler.entries import EntrySignature, PtxTarget, entry_signatures
from gpuops.compiler.extra_headers import extra_folders
from gpuops.compiler.includes import included_headers, named_headers
from gpuops.compiler.names import matching, readable, templates
from gpuops.compiler.nvrtc import NvrtcOutput, run_nvrtc
from gpuops.compiler.shims import SHIM_FOLDER, shims_version
from gpuops.compiler.source import Source as Source
from gpuops.compiler.toolchain import toolchain
from gpuops.errors import CompileError, NoSuchKernel

# CuPy's defaults, less its flush-to-zero. Line information leaves the code as it is.
_BASE_OPTIONS = ("--std=c++17", "--device-as-default-execution-space", "-lineinfo")
_MAX_ERRORS = 64

_errors: dict[tuple[str, str], CompileError] = {}  # by cache key and architecture


@dataclass(frozen=True)
class Program:
    source: Source
    ptx: str
    cubin: bytes
    lowered: tuple[str, ...] = ()  # a symbol for each of the source's expressions
    log: str = ""
    declared: tuple[str, ...] | None = None  # every kernel in the text, if some may be left out

    @cached_property
    def _signatures(self) -> dict[str, EntrySignature]:
        return entry_signatures(self.ptx)

    def entry(self, kernel: str) -> str:
        """The symbol of a kernel, from its name in C++."""
        if kernel in self._signatures:
            return kernel
        for expression, symbol in zip(self.source.expressions, self.lowered, strict=False):
            if kernel == expression and symbol in self._signatures:
                return symbol
        found = matching(kernel, self._signatures)
        if len(found) > 1:
            choices = "; ".join(readable(match.entry for match in found))
            raise NoSuchKernel(f"{kernel!r} fits several kernels of {self.source.name}: {choices}")
        if not found:
            raise self.missing(kernel)
        return found[0].entry

    def has(self, kernel: str) -> bool:
        return bool(matching(kernel, self._signatures))

    def signature(self, kernel: str) -> EntrySignature:
        return self._signatures[self.entry(kernel)]

    def kernels(self) -> list[str]:
        """Their names, with `name<...>` for a template that has no instance."""
        names = readable(self._signatures)
        declared = self.declared
        if declared is None:
            code = "" if self.source.is_ptx else self.source.text
            declared = tuple(f"{name}<...>" for name in templates(code))
        left = [name for name in declared if not self.has(name.partition("<")[0])]
        instances = (name for name in left if "<" in name and not name.endswith("<...>"))
        redundant = {f"{name.partition('<')[0]}<...>" for name in instances}
        return [*names, *(name for name in left if name not in redundant)]

    def missing(self, kernel: str, reason: str = "") -> NoSuchKernel:
        names = self.kernels()
        choices = f"choose from {', '.join(names)}" if names else f"it has no {self.source.keyword}"
        if any(name.endswith("<...>") for name in names):
            choices += " (a template needs its arguments in place of the dots)"
        because = f" ({reason})" if reason else ""
        return NoSuchKernel(
            f"{self.source.name} has no kernel named {kernel!r}{because}; {choices}"
        )


def compile_source(source: Source, architecture: str) -> Program:
    """Compiles for `compute_NN`, which gives PTX, or for `sm_NN`, which adds a cubin."""
    if source.is_ptx:
        return _from_ptx(source, architecture)
    if "\0" in source.text:
        raise CompileError(f"{source.name} holds a NUL character, where NVRTC would stop reading")
    tools, library = toolchain(), cccl()
    headers = included_headers(source.text, source.name, source.options)
    named = named_headers(source.text, source.name, source.options) if headers is None else headers
    architecture = architecture_for([source.text, *named.values()], architecture)
    extras = extra_folders([source.text, *source.options, *named.values()])
    folders = (SHIM_FOLDER, *library.folders, tools.headers, *(extra.path for extra in extras))
    options = (*_BASE_OPTIONS, *source.options, *(f"-I{folder}" for folder in folders))

    def run(text: str, flags: Sequence[str], copies: dict[str, str]) -> NvrtcOutput:
        return run_nvrtc(tools.library, text, source.name, flags, source.expressions, copies)

    build = Build(source, (*options, *_target_options(architecture)), architecture, folders, run)

    def entry(make: Callable[[], bytes], *more: str) -> bytes:
        if headers is None:
            return make()
        # The toolkit's headers and CCCL's are covered by their versions.
        versions = tools.version, tools.headers_version, library.version, shims_version()
        key = [*versions, source.name, source.text, repr(source.expressions), *options]
        key += [extra.version for extra in extras]
        contents = [fingerprint([str(path), data]) for path, data in headers.items()]
        return _entry_or_error(fingerprint([*key, *contents, *more]), architecture, make)

    try:
        # All kernels of a source that compiles whole share its entry.
        found = entry(build.whole) or entry(build.pruned, repr(source.wanted))
    except NoSuchName as error:
        reason, note = error.args
        unnamed = compile_source(replace(source, expressions=(), wanted=()), architecture)
        missing = unnamed.missing(", ".join(source.expressions), reason)
        raise NoSuchKernel(f"{missing}\n{note}".strip()) from None
    head, ptx, cubin = found.split(b"\0", 2)
    encoded, _, log = head.decode(errors="replace").partition("\n")
    notes = Notes(*json.loads(encoded))
    for warning in notes.warnings:
        _warn_once(warning)
    declared = None if notes.declared is None else tuple(notes.declared)
    return Program(source, ptx.decode(errors="replace"), cubin, tuple(notes.lowered), log, declared)


def _from_ptx(source: Source, architecture: str) -> Program:
    kind, _, number = architecture.partition("_")
    target = str(PtxTarget(int(number), require_target(source, int(number)).suffix))
    if not source.is_legal:
        require_legal(source, target)
    if kind == "compute":
        return Program(source, source.text, b"")
    cubin, log = assemble(source, target)
    return Program(source, source.text, cubin, log=log)


@cache
def _warn_once(message: str) -> None:
    logging.getLogger("gpuops").warning(message)


def _target_options(architecture: str) -> tuple[str, ...]:
    return f"-arch={architecture}", *ASSEMBLER_OPTIONS * architecture.startswith("sm_")


def _entry_or_error(key: str, architecture: str, build: Callable[[], bytes]) -> bytes:
    """Every case of a kernel that does not compile would otherwise compile it again."""
    if (key, architecture) not in _errors:
        try:
            return _cached_entry(key, architecture, build)
        except CompileError as error:
            if len(_errors) >= _MAX_ERRORS:
                _errors.clear()
            _errors[key, architecture] = copy.copy(error)
            raise
    raise copy.copy(_errors[key, architecture])


def _cached_entry(key: str, architecture: str, build: Callable[[], bytes]) -> bytes:
    """A cubin is assembled from the very PTX that `compute_NN` gives, so that is stored too."""

    def build_both() -> bytes:
        entry = build()
        if entry and architecture.startswith("sm_"):
            notes, ptx, _ = entry.split(b"\0", 2)
            virtual = architecture.replace("sm_", "compute_")
            _cached_entry(key, virtual, lambda: b"\0".join([notes.partition(b"\n")[0], ptx, b""]))
        return entry

    return cached("nvrtc", fingerprint([key, *_target_options(architecture)]), build_both)
