"""Checks an entry's kernels, for `gpuops check FILE` and for a job alike."""

import re
from collections.abc import Callable
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any

from gpuops.checker.arguments import read_options
from gpuops.checker.check import run_check
from gpuops.checker.findings import Report
from gpuops.checker.options import CheckOptions
from gpuops.core.kernel import Kernel, inspect_source, sibling, source_of
from gpuops.devices.protocol import Device
from gpuops.errors import UsageError, suggestion
from gpuops.jobs.kernels.entry import KernelEntry
from gpuops.jobs.kernels.launchers import find_function, find_reference, launcher_of, parse_domain
from gpuops.jobs.kernels.signature_launcher import LaunchFlags

_GLOB = re.compile(r"[^<(]*[*?]")  # a star among a kernel's parameters is a pointer's


class KernelCheck:
    """Imports the user's code. Use it within `inspecting_for(device)`."""

    def __init__(self, entry: KernelEntry) -> None:
        self._entry = entry
        self._reference = find_reference(entry.reference or "", "torch" if entry.torch else None)

    @property
    def is_glob(self) -> bool:
        return bool(_GLOB.match(self._entry.kernel or ""))

    def kernels(self) -> list[Kernel | None]:
        """None stands for the entry's launcher. A glob may leave out a namespace."""
        entry, pattern = self._entry, self._entry.kernel or ""
        if entry.file is None:
            return [None]
        path = Path(entry.file)
        if not self.is_glob:
            return [Kernel.from_file(path, entry.kernel, entry.compiler_options)]
        unnamed = Kernel.from_file(path, "", entry.compiler_options)
        names = inspect_source(source_of(unnamed)).kernels()
        spellings = {name: (name, re.sub(r"^(\w+::)+", "", name)) for name in names}
        chosen = [n for n in names if any(fnmatchcase(own, pattern) for own in spellings[n])]
        if not chosen:
            hint = suggestion(pattern, names)
            raise UsageError(f"no kernel of {path} matches {pattern!r}; {hint}")
        return [sibling(unnamed, name) for name in chosen]

    def run(
        self, kernel: Kernel | None, device: Device, seed: int, tier: str
    ) -> tuple[str, Report]:
        """With a line that says what was checked."""
        entry = self._entry
        launch, form = self._launcher(kernel)
        options = options_of(entry, **form)
        report = run_check(
            launch, self._reference, options, device, seed, tier, entry.save, entry.replay
        )
        if kernel is None:
            return f"{entry.launcher}: {entry.signature}", report
        return f"{kernel.name} in {entry.file}: {launch}", report

    def _launcher(self, kernel: Kernel | None) -> tuple[Callable[..., object], dict[str, Any]]:
        entry = self._entry
        if kernel is None:
            form = {"signature": entry.signature, "where": entry.where}
            return find_function(entry.launcher or "", "launcher"), form
        formulas = entry.grid, entry.block, entry.shared, tuple(entry.arg)
        flags = LaunchFlags(entry.signature, tuple(entry.where), *formulas, entry.threads)
        return launcher_of(kernel, entry.dtype, flags)


def options_of(entry: KernelEntry, **form: Any) -> CheckOptions:
    """`form` has a signature and its conditions, or else dtypes and shapes."""
    is_text = isinstance(entry.domain, str)
    return read_options(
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
        from_shell=True,
        ulp=entry.ulp,
        rtol=entry.rtol,
        atol=entry.atol,
    )
