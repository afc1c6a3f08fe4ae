"""Turns the arguments of `gpuops bench` into its cases."""

import math
import re
from collections.abc import Sequence
from typing import NamedTuple

from gpuops.bench.signature_workloads import signature_workload
from gpuops.bench.workloads import WITH_TARGETS, Workload, kernel_workload, operator_workloads
from gpuops.catalog import BUILT_IN, REGISTRY
from gpuops.checker.arguments import read_options
from gpuops.checker.reference import Reference
from gpuops.checker.subject import Subject
from gpuops.compiler.options import flushes_subnormals
from gpuops.core.kernel import Kernel, source_of
from gpuops.core.spec import Shape, as_shape
from gpuops.devices.protocol import Device
from gpuops.errors import UsageError, suggestion
from gpuops.jobs.kernels.launchers import find_reference, launcher_of, parse_domain
from gpuops.jobs.kernels.signature_launcher import LaunchFlags
from gpuops.jobs.selection import select_operators, supported_dtypes


class KernelFlags(NamedTuple):
    reference: str | None = None
    name: str | None = None
    options: tuple[str, ...] = ()
    launch: LaunchFlags = LaunchFlags()
    output_init: float | None = None
    domain: str | None = None
    ulp: float | None = None
    rtol: float | None = None
    atol: float | None = None
    precision: str | None = None


def choose_workloads(
    subjects: Sequence[str],
    dtype_names: Sequence[str],
    shape_text: str | None,
    flags: KernelFlags,
    device: Device,
) -> list[Workload]:
    if flags != KernelFlags() or any(
        subject.lower().endswith((".cu", ".ptx")) for subject in subjects
    ):
        return [_of_file(subjects, dtype_names, shape_text, flags, device)]
    shape = _parse_shape(shape_text)
    with_targets = [op for op in map(REGISTRY.find, WITH_TARGETS) if op in BUILT_IN]
    operators = select_operators(subjects) if subjects else with_targets
    dtypes = supported_dtypes(operators, dtype_names)
    return [workload for op in operators for workload in operator_workloads(op, dtypes, shape)]


def _parse_shape(text: str | None) -> Shape | None:
    if text is None:
        return None
    if not re.fullmatch(r"[1-9][0-9]{0,11}([x,][1-9][0-9]{0,11})*", text):
        raise UsageError(f"a shape is extents above 0, such as 4096x1024, not {text!r:.80}")
    return as_shape(map(int, re.split("[x,]", text)))


def _parse_extents(text: str | None, names: list[str]) -> dict[str, int]:
    """Those of some dimensions by name, or of all in their order."""
    pairs = [part.replace(" ", "").partition("=") for part in (text or "").split(",")]
    if not all(equals for _, equals, _ in pairs):
        extents = _parse_shape(text) or ()
        if len(extents) not in (0, len(names)):
            raise UsageError(
                f"--shape takes an extent for each of {', '.join(names)}, or NAME=EXTENT"
            )
        return dict(zip(names, extents, strict=False))
    for name in (name for name, _, _ in pairs if name not in names):
        raise UsageError(f"--shape has the unknown dimension {name!r}; {suggestion(name, names)}")
    return {name: math.prod(_parse_shape(extent) or ()) for name, _, extent in pairs}


def _of_file(
    subjects: Sequence[str],
    dtype_names: Sequence[str],
    shape_text: str | None,
    flags: KernelFlags,
    device: Device,
) -> Workload:
    if len(subjects) != 1 or not flags.reference:
        raise UsageError(
            "a kernel is given as one FILE.cu with --reference, and the options after "
            "--reference in --help are for such a kernel only"
        )
    reference = find_reference(flags.reference)
    kernel = Kernel.from_file(subjects[0], flags.name, flags.options)
    launch, form = launcher_of(kernel, dtype_names, flags.launch)
    options = read_options(
        **form,
        layouts="aligned",
        output_init=flags.output_init,
        deterministic=False,
        precision=flags.precision,
        domain=flags.domain and parse_domain(flags.domain),
        ftz=flushes_subnormals(source_of(kernel).options),
        ulp=flags.ulp,
        rtol=flags.rtol,
        atol=flags.atol,
    )
    subject = Subject(launch, options, Reference(reference, options), device)
    if options.sized:
        return signature_workload(
            kernel.name, subject, _parse_extents(shape_text, options.sized.names)
        )
    return kernel_workload(kernel.name, subject, _parse_shape(shape_text))
