"""Checks an entry's kernels, for `gpuops check FILE` and for a job alike."""

import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from fnmatch import fnmatchcase
from functools import cached_property
from pathlib import Path
from typing import Any

from gpuops.checker.arguments import DEFAULT_DTYPES, read_options
from gpuops.checker.check import run_check
from gpuops.checker.findings import Report
from gpuops.checker.like import Likeness
from gpuops.checker.options import CheckOptions
from gpuops.core.kernel import Kernel, inspect_source, sibling, source_of
from gpuops.devices.protocol import Device
from gpuops.errors import NoSuchKernel, UsageError, WrongEntry, suggestion
from gpuops.jobs.kernels.entry import KernelEntry
from gpuops.jobs.kernels.launchers import find_function, find_reference, launcher_of, parse_domain
from gpuops.jobs.kernels.like_signature import launcher_like
from gpuops.jobs.kernels.signature_launcher import LaunchFlags
from gpuops.jobs.kernels.verdict import Verdicts

_GLOB = re.compile(r"[^<(]*[*?]")  # a star among a kernel's parameters is a pointer's


class KernelCheck:
    """Imports the user's code. Use it within `inspecting_for(device)`."""

    def __init__(self, entry: KernelEntry) -> None:
        self._entry, self._verdicts = entry, Verdicts(entry)
        if (entry.reference is None) == (entry.like is None):
            raise UsageError("give either --reference MODULE:FUNCTION or --like OPERATOR")
        arrays = "torch" if entry.torch else entry.arrays
        with _blaming_the_entry():
            self._like = None if entry.like is None else Likeness(entry.like)
            self._reference = self._like or find_reference(entry.reference or "", arrays)

    @property
    def is_glob(self) -> bool:
        return bool(_GLOB.match(self._entry.kernel or ""))

    @cached_property
    def kernels(self) -> list[Kernel | None]:
        """None stands for the entry's launcher. A glob may leave out a namespace."""
        entry, pattern = self._entry, self._entry.kernel or ""
        if entry.file is None:
            return [None]
        path = Path(entry.file)
        if not self.is_glob:
            with _blaming_the_entry():
                return [Kernel.from_file(path, entry.kernel, entry.compiler_options)]
        unnamed = Kernel.from_file(path, "", entry.compiler_options)
        names = inspect_source(source_of(unnamed)).kernels()
        spellings = {name: (name, re.sub(r"^(\w+::)+", "", name)) for name in names}
        chosen = [n for n in names if any(fnmatchcase(own, pattern) for own in spellings[n])]
        if not chosen:
            hint = suggestion(pattern, names)
            raise WrongEntry(f"no kernel of {path} matches {pattern!r}; {hint}")
        return [sibling(unnamed, name) for name in chosen]

    def run(
        self, kernel: Kernel | None, device: Device, seed: int, tier: str
    ) -> tuple[str, Report]:
        """With a line that says what was checked."""
        entry = self._entry
        with _blaming_the_entry():
            launch, form = self._launcher(kernel)
            options = options_of(entry, **form)
        report = run_check(
            launch, self._reference, options, device, seed, tier, entry.save, entry.replay
        )
        report = self._verdicts.settle(report, is_last=kernel is self.kernels[-1])
        like = f", like {self._like}" if self._like else ""
        if kernel is None:
            return f"{entry.launcher}: {form['signature']}{like}", report
        return f"{kernel.name} in {entry.file}: {launch}{like}", report

    def _launcher(self, kernel: Kernel | None) -> tuple[Callable[..., object], dict[str, Any]]:
        entry, like = self._entry, self._like
        if kernel is None:
            return find_function(entry.launcher or "", "launcher"), launcher_form(entry, like)
        formulas = entry.grid, entry.block, entry.shared, tuple(entry.arg)
        flags = LaunchFlags(entry.signature, tuple(entry.where), *formulas, entry.threads)
        if like:
            return launcher_like(like, kernel, entry.dtype, flags)
        return launcher_of(kernel, entry.dtype, flags)


@contextmanager
def _blaming_the_entry() -> Iterator[None]:
    """For what comes before any case, and so says nothing of the kernel."""
    try:
        yield
    except (UsageError, NoSuchKernel) as error:
        raise WrongEntry(str(error)) from error


def launcher_form(entry: KernelEntry, like: Likeness | None) -> dict[str, Any]:
    form: dict[str, Any] = {"signature": entry.signature, "where": entry.where}
    return like.form(**form, dtypes=entry.dtype or DEFAULT_DTYPES) if like else form


def options_of(entry: KernelEntry, **form: Any) -> CheckOptions:
    """`form` has a signature and its conditions, or else dtypes and shapes."""
    is_text = isinstance(entry.domain, str)
    options = read_options(
        **form,
        strict=entry.strict,
        precision=entry.precision,
        arrays=entry.arrays,
        layouts=entry.layouts or ("aligned" if entry.aligned else "offset"),
        inplace=entry.inplace,
        output_init=entry.output_init,
        deterministic=entry.deterministic,
        max_elements=entry.max_elements,
        domain=parse_domain(entry.domain) if is_text else entry.domain,
        waive=entry.waive,
        mismatches=entry.mismatches,
        from_shell=not entry.table,
        ulp=entry.ulp,
        rtol=entry.rtol,
        atol=entry.atol,
    )
    for acceptance in (own for own in entry.accept if own.unless and options.sized):
        options.narrowed(acceptance.unless)  # raises now, and not once there is a finding
    return replace(options, from_table=bool(entry.table), acceptances=tuple(entry.accept))
