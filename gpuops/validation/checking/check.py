"""`gpuops.check`."""

import os
from collections.abc import Callable, Sequence
from dataclasses import replace
from numbers import Integral
from pathlib import Path
from typing import Any

import numpy as np

from gpuops.core.kernel import recording
from gpuops.core.options import flushes_subnormals
from gpuops.core.reference import Expectation
from gpuops.devices.discovery import get_device
from gpuops.devices.protocol import Device
from gpuops.emulator.options import sanitizer_warnings
from gpuops.errors import (
    CompileError,
    DeviceError,
    GpuopsError,
    OutOfMemory,
    TimeLimit,
    UsageError,
    brief,
    suggestion,
)
from gpuops.validation.checking import saved
from gpuops.validation.checking.contract import Contract, read_contract
from gpuops.validation.checking.findings import Finding, Report
from gpuops.validation.checking.huge import Probe, probes
from gpuops.validation.checking.launcher import Launcher
from gpuops.validation.checking.ledger import Ledger, LeftOut
from gpuops.validation.checking.oracle import Oracle
from gpuops.validation.checking.scenario import Scenario, Symptom
from gpuops.validation.checking.scenarios import Scenarios, modest_shapes, shapes_like
from gpuops.validation.checking.search import Found, Search
from gpuops.validation.evidence import passes_zeros
from gpuops.validation.shapes import TIERS
from gpuops.validation.watching import ONE_AT_A_TIME

_ON_THE_CPU = (
    ". On the CPU it gets tensors that a Kernel takes, with shape, dtype, size, ndim and strides"
)


def check(
    launch: Callable[..., object],
    reference: Callable[..., Any],
    dtypes: Sequence[object] = ("float32",),
    shapes: str | Sequence[Sequence[Sequence[int]]] = "flat",
    *,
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
    if not (callable(launch) and callable(reference)):
        raise UsageError("check takes two functions: a launcher, and then a reference")
    if not isinstance(seed, Integral) or seed < 0:
        raise UsageError(f"the seed is a whole number, not {seed!r}")
    if not isinstance(tier, str) or tier not in TIERS:
        raise UsageError(f"unknown tier {tier!r}; {suggestion(tier, TIERS)}")
    for name, path in (("save", save), ("replay", replay)):
        if not isinstance(path, str | os.PathLike | None):
            raise UsageError(f"{name} is a path, not {brief(path)}")
    for name, flag in (("inplace", inplace), ("deterministic", deterministic), ("ftz", ftz)):
        if not isinstance(flag, Integral | np.bool_ | None):
            raise UsageError(f"{name} is True or False, not {brief(flag)}")
    contract = read_contract(
        dtypes=dtypes,
        shapes=shapes,
        output=output,
        layouts=layouts,
        updates=updates,
        output_init=output_init,
        max_elements=max_elements,
        inplace=inplace,
        deterministic=deterministic,
        domain=domain,
        waive=waive,
        mismatches=mismatches,
        ulp=ulp,
        rtol=rtol,
        atol=atol,
    )
    replayed = None if replay is None else saved.load(replay, contract)
    target = get_device(device)
    folder = None if save is None else saved.prepare_folder(save)
    with ONE_AT_A_TIME:
        launcher = Launcher(
            launch, contract, Oracle(reference, contract, modest_shapes(contract)), target
        )
        if replayed:  # whoever replays one case is debugging it, and wants all that it prints
            launcher = replace(launcher, printing=None)
        notes = _loose_limit(launcher)
        notes += [_warning("not-sanitized", f"{each}.") for each in sanitizer_warnings("cpu")]
        if target.name == "cpu":
            search = _search(launcher, ftz, seed, replayed, probes_too=True)
        else:
            target.synchronize()  # raises if an earlier fault has ended CUDA in this process
            screened = _screen(launcher, seed, replayed)
            if isinstance(screened, Search) and any(map(_is_fatal, screened.found)):
                note = "The kernel faults on the CPU device, so it was not launched on the GPU."
                notes.append(_warning("not-launched", note))
                return _report(screened, notes, contract, get_device("cpu"), seed, folder)
            search = _search(launcher, ftz, seed, replayed, probes_too=TIERS[tier].is_full)
            notes += _from_screening(screened, search, launcher, TIERS[tier].is_full)
    if not replayed and all(each.is_warning for each in search.found):
        notes += _nothing_compared(search.ledger, launcher)
    return _report(search, notes, contract, target, seed, folder)


def _search(
    launcher: Launcher,
    ftz: bool | None,
    seed: int,
    replayed: Scenario | Probe | None,
    probes_too: bool,
) -> Search:
    search = Search(launcher)
    first = Scenario(tuple(launcher.oracle.samples(modest_shapes(launcher.contract))))
    try:
        with recording() as kernels:
            symptoms = _try_out(launcher, first)
        if ftz is None:
            options = [each.module.program.source.options for each in kernels]
            ftz = not options or any(map(flushes_subnormals, options))
        search.begin(first, symptoms, ftz)
        launcher = replace(launcher, contract=replace(launcher.contract, ftz=ftz))
        if isinstance(replayed, Probe):
            search.probe([replayed])
        elif replayed:
            search.run([replayed], shrink=False)
        else:
            scenarios = Scenarios(launcher.contract, launcher.oracle, seed)
            search.run(scenarios)
            search.add_advice(scenarios)
            if probes_too:
                search.probe(probes(launcher))
    except TimeLimit as limit:
        search.found.append(Found("timeout", str(limit), False, None, is_fault=True))
    return search


def _try_out(launcher: Launcher, scenario: Scenario) -> list[Symptom]:
    """Raises if the launcher cannot run at all, which says nothing of its kernel."""
    observation = launcher.observe(scenario)
    if isinstance(error := observation.exception, GpuopsError):
        raise error
    if isinstance(error, MemoryError):
        raise OutOfMemory(f"out of memory: {error}") from error
    if error:
        shapes = ", ".join(str(each.shape) for each in scenario.inputs)
        hint = _ON_THE_CPU * (launcher.device.name == "cpu" and "Tensor" in str(error))
        raise UsageError(
            f"the launcher raised {type(error).__name__} for the shapes {shapes}: {error}{hint}"
        ) from error
    return observation.symptoms


def _screen(launcher: Launcher, seed: int, replayed: Scenario | Probe | None) -> Search | str:
    """Runs under the sanitizer what is meant for a GPU, or says why it cannot."""
    on_cpu = replace(launcher, device=get_device("cpu"), assemble=False)  # the GPU has its own say
    try:
        with recording() as kernels:
            search = _search(on_cpu, True, seed, replayed, probes_too=True)
    except (CompileError, DeviceError) as error:
        return str(error)
    except GpuopsError:
        return "the launcher needs CuPy arrays, which the CPU device does not have."
    is_late = any(each.kind == "timeout" for each in search.found)
    return search if kernels or is_late else "the launcher starts no gpuops.Kernel."


def _is_fatal(found: Found) -> bool:
    return found.is_fault and not found.is_warning


def _from_screening(
    screened: Search | str, search: Search, launcher: Launcher, has_probed: bool
) -> list[Found]:
    """Huge sizes that the GPU did not run are as good as the CPU device's try of them."""
    huge = [] if has_probed else [each.shape for each in probes(launcher)]
    if isinstance(screened, str):
        why = LeftOut("only the full tier runs it on a GPU")
        search.ledger.left_out += [(shape, why) for shape in huge]
        return [_warning("not-sanitized", f"No race or stray read was looked for: {screened}")]
    left_out = screened.ledger.left_out
    search.ledger.left_out += [each for each in left_out if each[0] in huge]
    return [each for each in screened.found if each.is_fault]


def _nothing_compared(ledger: Ledger, launcher: Launcher) -> list[Found]:
    if names := [each for each in launcher.output_names if each not in ledger.compared]:
        problem = f"in every case, {' and '.join(names)} should be empty, all NaN or waived."
        remedy = "Give a domain and shapes for which the reference gives numbers."
    elif launcher.device.name == "cpu" and not ledger.launches:
        problem = "no case launched a kernel."
        remedy = "Have the launcher call a gpuops.Kernel."
    else:
        return []
    return [_warning("nothing-compared", f"Nothing was compared: {problem}\n{remedy}")]


def _warning(kind: str, message: str) -> Found:
    return Found(kind, message, is_warning=True, case=None)


def _loose_limit(launcher: Launcher) -> list[Found]:
    contract, oracle = launcher.contract, launcher.oracle
    if contract.has_default_limit and not contract.limits.mismatches:
        return []
    for shapes in [*shapes_like(contract, (16, 1024))[:1], modest_shapes(contract)]:
        for expected in oracle.rounded(oracle.exact(oracle.samples(shapes))):
            if passes_zeros(Expectation(expected, contract.limits)):
                message = (
                    f"The limit, {contract.limits.describe(expected.dtype)}, is so loose that an "
                    f"output of zeros would pass for inputs of the shape {shapes[0]}."
                )
                return [_warning("loose-limit", message)]
    return []


def _report(
    search: Search,
    notes: list[Found],
    contract: Contract,
    device: Device,
    seed: int,
    folder: Path | None,
) -> Report:
    report, unsaved = Report([], [], search.ledger.cases, device.name, seed), []
    gaps = search.ledger.describe_gaps()
    for each in [*search.distinct, *notes, *[_warning("not-run", gaps)] * bool(gaps)]:
        if each.is_warning and any(each.kind == other.kind for other in report.warnings):
            continue
        inputs, path = each.case.inputs if isinstance(each.case, Scenario) else (), None
        try:
            path = (
                saved.save(folder, each.kind, contract, each.case) if folder and each.case else None
            )
        except UsageError as error:  # the findings are worth more than their files
            unsaved.append(str(error))
        findings = report.warnings if each.is_warning else report.failures
        findings.append(Finding(each.kind, each.message, inputs, path))
    if unsaved:
        report.warnings.append(Finding("not-saved", "\n".join(unsaved)))
    return report
