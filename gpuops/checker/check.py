"""`gpuops.check`."""

import os
from collections.abc import Callable, Sequence
from dataclasses import replace
from numbers import Integral
from pathlib import Path
from typing import Any

from gpuops.checker import saved_inputs
from gpuops.checker.advice import describe_looseness
from gpuops.checker.arguments import DEFAULT_DTYPES, read_options
from gpuops.checker.arrays import as_reference
from gpuops.checker.assumptions import GRID_LIMIT
from gpuops.checker.findings import Finding, Report
from gpuops.checker.found import Found, distinct
from gpuops.checker.huge_sizes import Probe
from gpuops.checker.ledger import Ledger, LeftOut
from gpuops.checker.like import Likeness
from gpuops.checker.options import CheckOptions
from gpuops.checker.pinpointing import located
from gpuops.checker.reference import Reference
from gpuops.checker.scenario import Scenario
from gpuops.checker.search import Search
from gpuops.checker.subject import Subject
from gpuops.checker.unreached import LineCoverage
from gpuops.core.kernel import recording
from gpuops.devices.discovery import cpu_like, get_device
from gpuops.devices.protocol import Device
from gpuops.emulator.options import sanitizer_warnings
from gpuops.emulator.schedules import IN_ORDER
from gpuops.errors import CompileError, DeviceError, GpuopsError, UsageError, suggestion
from gpuops.harness.run import ONE_AT_A_TIME
from gpuops.numerics.arguments import require_type
from gpuops.opdef.op import Op
from gpuops.validation.tiers import TIERS


def check(
    launch: Callable[..., object],
    reference: Callable[..., Any] | None = None,
    dtypes: Sequence[object] = DEFAULT_DTYPES,
    shapes: str | Sequence[Sequence[Sequence[int]]] = "flat",
    *,
    like: str | Op | None = None,
    signature: str | None = None,
    where: str | None = None,
    strict: bool | None = None,
    precision: object = None,
    arrays: str | None = None,
    output: object = None,
    layouts: str | Sequence[str] = "offset",
    inplace: bool = False,
    updates: Sequence[int] = (),
    output_init: float | None = None,
    deterministic: bool = True,
    max_elements: int | None = None,
    domain: object = None,
    waive: str | Sequence[str] = (),
    ftz: bool | None = None,
    ulp: float | None = None,
    rtol: float | None = None,
    atol: float | None = None,
    mismatches: float = 0,
    device: str | Device | None = None,
    seed: int = 0,
    tier: str = "quick",
    save: str | os.PathLike[str] | None = None,
    replay: str | os.PathLike[str] | None = None,
) -> Report:
    """Looks for bugs in `launch(*inputs, *outputs)`, which should compute `reference(*inputs)`.

    docs/checking.md has each argument, and each kind of finding.
    """
    if like is not None and reference is not None:
        raise UsageError("like takes the place of the reference: give only one of them")
    expected = reference if like is None else Likeness(like)
    if not (callable(launch) and (callable(expected) or isinstance(expected, Likeness))):
        raise UsageError("check takes two functions: a launcher, and then a reference or like=")
    form: dict[str, Any] = {"signature": signature, "where": where}
    form |= {"dtypes": dtypes, "shapes": shapes, "output": output}
    options = read_options(
        **(expected.form(**form) if isinstance(expected, Likeness) else form),
        strict=strict,
        precision=precision,
        arrays=arrays,
        layouts=layouts,
        updates=updates,
        output_init=output_init,
        max_elements=max_elements,
        inplace=inplace,
        deterministic=deterministic,
        domain=domain,
        waive=waive,
        mismatches=mismatches,
        ftz=ftz,
        ulp=ulp,
        rtol=rtol,
        atol=atol,
    )
    return run_check(launch, expected, options, device, seed, tier, save, replay)


def run_check(
    launch: Callable[..., object],
    reference: Callable[..., Any] | Likeness,
    options: CheckOptions,
    device: str | Device | None,
    seed: int,
    tier: str,
    save: str | os.PathLike[str] | None,
    replay: str | os.PathLike[str] | None,
) -> Report:
    if not isinstance(seed, Integral) or seed < 0:
        raise UsageError(f"the seed is a whole number, not {seed!r}")
    if not isinstance(tier, str) or tier not in TIERS:
        raise UsageError(f"unknown tier {tier!r}; {suggestion(tier, TIERS)}")
    require_type(str | os.PathLike | None, "a path", save=save, replay=replay)
    replayed = None if replay is None else saved_inputs.load(replay, options)
    target = get_device(device)
    folder = None if save is None else saved_inputs.prepare_folder(save)
    is_full = TIERS[tier].is_full
    if isinstance(reference, Likeness):
        reference = reference.reference(options)
    else:
        reference = as_reference(reference, options.arrays)
    with ONE_AT_A_TIME:
        subject = Subject(launch, options, Reference(reference, options), target, line_hits={})
        if replayed:  # whoever replays one case is debugging it, and wants all that it prints
            subject = replace(subject, printing=None)
        notes = _loose_tolerance(subject)
        notes += [Found("not-sanitized", f"{text}.") for text in sanitizer_warnings("cpu")]
        search = Search(subject, seed, replayed)
        if target.is_cpu:
            search.run(with_huge_sizes=True)
        else:
            target.synchronize()  # raises if an earlier fault has ended CUDA in this process
            screened = _screen(subject, seed, replayed)
            if isinstance(screened, Search) and any(found.is_fatal for found in screened.found):
                note = "The kernel faults on the CPU device, so it was not launched on the GPU."
                notes.append(Found("not-launched", note))
                return _report(screened, notes, options, cpu_like(target).name, seed, folder)
            if isinstance(screened, Search):
                search.spare(screened)
            ledger = search.run(with_huge_sizes=is_full).ledger
            notes += _from_screening(screened, ledger, options, not (is_full or replayed))
            if isinstance(screened, Search) and options.arrays and subject.returns_outputs:
                # On a GPU, the library's pool may hand out memory that holds the right answer.
                notes += [found for found in screened.found if found.kind == "unwritten"]
    if not replayed and all(found.is_warning for found in search.found):
        notes += _nothing_compared(search.ledger, subject)
    if lengths := search.ledger.unchecked_lengths:
        note = (
            f"Its tensor cores may lose every digit of a sum of {min(lengths):,} terms, "
            "so a wrong sum that long could pass."
        )
        notes.append(Found("loose-limit", note, is_assumption=True))
    report = _report(search, notes, options, target.alias, seed, folder)
    return replace(report, line_coverage=LineCoverage.of(subject.line_hits or {}))


def _screen(subject: Subject, seed: int, replayed: Scenario | Probe | None) -> Search | str:
    """Runs under the sanitizer what is meant for a GPU, or says why it cannot."""
    # Of subnormals and registers, the GPU has its own say.
    cpu = cpu_like(subject.device)
    on_cpu = replace(subject.with_options(ftz=True), device=cpu, assemble=False)
    try:
        with recording() as kernels:
            search = Search(on_cpu, seed, replayed).run(with_huge_sizes=True)
    except (CompileError, DeviceError) as error:
        return str(error)
    except GpuopsError:
        return 'the launcher needs CuPy arrays, which it gets there with arrays="cupy".'
    is_late = any(found.kind == "timeout" for found in search.found)
    return search if kernels or is_late else "the launcher starts no kernel there."


def _from_screening(
    screened: Search | str, ledger: Ledger, options: CheckOptions, lacks_huge_sizes: bool
) -> list[Found]:
    """Huge sizes that the GPU did not run are as good as the CPU device's try of them."""
    huge = options.space.huge() * lacks_huge_sizes
    if isinstance(screened, str):
        why = LeftOut("only the full tier runs it on a GPU")
        ledger.left_out += [(shape, why) for shape in huge]
        ledger.unreached += " Only the full tier runs huge sizes on a GPU." * bool(
            options.sized and lacks_huge_sizes
        )
        return [Found("not-sanitized", f"No race or stray read was looked for: {screened}")]
    for shape, why in screened.ledger.left_out:
        if shape in huge or (
            options.sized and lacks_huge_sizes and (shape, why) not in ledger.left_out
        ):
            ledger.left_out.append((shape, why))
    return [found for found in screened.found if found.is_fault or _needs_the_cpu(found)]


def _needs_the_cpu(found: Found) -> bool:
    """A GPU cannot be told in which order to run, or how far to be off."""
    case = found.case
    return isinstance(case, Scenario) and (case.moves_approximations or case.schedule != IN_ORDER)


def _nothing_compared(ledger: Ledger, subject: Subject) -> list[Found]:
    if names := [name for name in subject.output_names if name not in ledger.compared]:
        problem = f"in every case, {' and '.join(names)} should be empty, all NaN or waived."
        remedy = "Give a domain and shapes for which the reference gives numbers."
    elif subject.device.is_cpu and not ledger.launches:
        problem = "no case launched a kernel."
        remedy = "Have the launcher call a gpuops.Kernel, or a kernel of Triton's or CuPy's."
    else:
        return []
    return [Found("nothing-compared", f"Nothing was compared: {problem}\n{remedy}")]


def _loose_tolerance(subject: Subject) -> list[Found]:
    options = subject.options
    if options.has_default_tolerance and not options.tolerance.mismatches:
        return []
    message = describe_looseness(options.tolerance, options, subject.reference)
    return [Found("loose-limit", message)] * bool(message)


def _report(
    search: Search,
    notes: list[Found],
    options: CheckOptions,
    device: str,
    seed: int,
    folder: Path | None,
) -> Report:
    report, unsaved = Report([], [], search.ledger.cases, device, seed), []
    gaps = search.ledger.describe_gaps()
    for found in [
        *distinct(search.found),
        *notes,
        *[Found("not-run", gaps, is_assumption=not options.strict)] * bool(gaps),
    ]:
        alike = [other.message for other in report.warnings if other.kind == found.kind]
        is_repeat = found.message in alike if found.kind == GRID_LIMIT else alike
        if found.is_warning and is_repeat and not found.acceptance:
            continue
        inputs, path = found.case.inputs if isinstance(found.case, Scenario) else (), None
        try:
            if folder and found.case:
                path = saved_inputs.save(folder, found.kind, options, found.case)
        except UsageError as error:  # the findings are worth more than their files
            unsaved.append(str(error))
        findings = report.warnings if found.is_warning else report.failures
        findings = report._accepted if found.acceptance else findings
        finding = Finding(found.kind, found.message, inputs, path, found.is_assumption)
        finding = replace(finding, _acceptance=found.acceptance)
        findings.append(located(finding, found, search.kernel))
    if unsaved:
        report.warnings.append(Finding("not-saved", "\n".join(unsaved)))
    return report
