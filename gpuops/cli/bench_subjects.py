"""Turns the arguments of `gpuops bench` into its cases."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from gpuops.bench.workloads import WITH_TARGETS, Workload, kernel_workload, operator_workloads
from gpuops.catalog import REGISTRY
from gpuops.checker.options import read_options
from gpuops.checker.reference import Reference
from gpuops.checker.subject import Subject
from gpuops.cli.kernel_file import PlainLauncher, find_reference, parse_domain
from gpuops.compiler.options import flushes_subnormals
from gpuops.core.kernel import Kernel, source_of
from gpuops.core.spec import Shape, as_shape
from gpuops.devices.protocol import Device
from gpuops.errors import UsageError
from gpuops.jobs.selection import select_operators, supported_dtypes


class KernelFlags(NamedTuple):
    reference: str | None = None
    name: str | None = None
    options: tuple[str, ...] = ()
    threads: int = 256
    output_init: float | None = None
    domain: str | None = None
    ulp: float | None = None
    rtol: float | None = None
    atol: float | None = None


def choose_workloads(
    subjects: Sequence[str],
    dtype_names: Sequence[str],
    shape_text: str | None,
    flags: KernelFlags,
    device: Device,
) -> list[Workload]:
    shape = None if shape_text is None else _parse_shape(shape_text)
    if flags != KernelFlags() or any(subject.lower().endswith(".cu") for subject in subjects):
        return [_of_file(subjects, dtype_names, shape, flags, device)]
    operators = select_operators(subjects) if subjects else list(map(REGISTRY.find, WITH_TARGETS))
    dtypes = supported_dtypes(operators, dtype_names)
    return [workload for op in operators for workload in operator_workloads(op, dtypes, shape)]


def _parse_shape(text: str) -> Shape:
    if not re.fullmatch(r"[1-9][0-9]{0,11}([x,][1-9][0-9]{0,11})*", text):
        raise UsageError(f"a shape is extents above 0, such as 4096x1024, not {text!r:.80}")
    return as_shape(map(int, re.split("[x,]", text)))


def _of_file(
    subjects: Sequence[str],
    dtype_names: Sequence[str],
    shape: Shape | None,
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
    launch = PlainLauncher(kernel, dtype_names, flags.threads)
    options = read_options(
        dtypes=launch.inputs,
        shapes=launch.shapes,
        output=launch.outputs,
        layouts="aligned",
        inplace=False,
        updates=(),
        output_init=flags.output_init,
        deterministic=False,
        max_elements=None,
        domain=flags.domain and parse_domain(flags.domain),
        waive=(),
        mismatches=0,
        ftz=flushes_subnormals(source_of(kernel).options),
        ulp=flags.ulp,
        rtol=flags.rtol,
        atol=flags.atol,
    )
    subject = Subject(launch, options, Reference(reference, options), device)
    return kernel_workload(kernel.name, subject, shape)
