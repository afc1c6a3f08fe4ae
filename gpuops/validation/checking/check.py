"""`gpuops.check`."""

import os
from collections.abc import Callable, Sequence
from dataclasses import replace
from numbers import Integral
from pathlib import Path
from typing import Any

from gpuops.core.kernel import recording
from gpuops.core.options import flushes_subnormals
from gpuops.devices.discovery import get_device
from gpuops.devices.protocol import Device
from gpuops.errors import CompileError, DeviceError, GpuopsError, UsageError, suggestion
from gpuops.validation.checking import saved
from gpuops.validation.checking.contract import Contract, read_contract
from gpuops.validation.checking.findings import Finding, Report
from gpuops.validation.checking.huge import Probe, probes
from gpuops.validation.checking.launcher import Launcher
from gpuops.validation.checking.limits import passes_zeros
from gpuops.validation.checking.oracle import Oracle
from gpuops.validation.checking.scenario import Scenario, Symptom
from gpuops.validation.checking.scenarios import Scenarios, modest_shapes, shapes_like
from gpuops.validation.checking.search import Found, Search
from gpuops.validation.shapes import TIERS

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
    if tier not in TIERS:
        raise UsageError(f"unknown tier {tier!r}; {suggestion(tier, TIERS)}")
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
    launcher = Launcher(
        launch, contract, Oracle(reference, contract, modest_shapes(contract)), target
    )

    notes = _loose_limit(launcher)
    if target.name != "cpu":
        target.synchronize()  # raises if an earlier fault has ended CUDA in this process
        screened = _screen(replace(launcher, device=get_device("cpu")), seed, replayed)
        if isinstance(screened, Search):
            note = "The kernel faults on the CPU device, so it was not launched on the GPU."
            notes.append(Found("not-launched", note, True, None))
            return _report(screened, notes, launcher.contract, get_device("cpu"), seed, folder)
        notes += screened
    probes_too = target.name == "cpu" or TIERS[tier].is_full
    search = _search(launcher, ftz, seed, replayed, probes_too)
    return _report(search, notes, contract, target, seed, folder)


def _search(
    launcher: Launcher,
    ftz: bool | None,
    seed: int,
    replayed: Scenario | Probe | None,
    probes_too: bool,
) -> Search:
    first = Scenario(tuple(launcher.oracle.samples(modest_shapes(launcher.contract))))
    with recording() as kernels:
        symptoms = _try_out(launcher, first)
    if ftz is None:
        options = [each.module.program.source.options for each in kernels]
        ftz = not options or any(map(flushes_subnormals, options))
    launcher = replace(launcher, contract=replace(launcher.contract, ftz=ftz))
    search = Search(launcher)
    search.begin(first, symptoms)
    if isinstance(replayed, Probe):
        search.probe([replayed])
    elif replayed:
        search.run([replayed], shrink=False)
    else:
        scenarios = Scenarios(launcher.contract, launcher.oracle, seed)
        search.run(scenarios)
        search.add_advice(scenarios)
        search.probe(probes(launcher) if probes_too else [])
    return search


def _try_out(launcher: Launcher, scenario: Scenario) -> list[Symptom]:
    """Raises if the launcher cannot run at all, which says nothing of its kernel."""
    observation = launcher.observe(scenario)
    if isinstance(error := observation.exception, GpuopsError):
        raise error
    if error:
        shapes = ", ".join(str(each.shape) for each in scenario.inputs)
        hint = _ON_THE_CPU * (launcher.device.name == "cpu" and "Tensor" in str(error))
        raise UsageError(
            f"the launcher raised {type(error).__name__} for the shapes {shapes}: {error}{hint}"
        ) from error
    return observation.symptoms


def _screen(
    launcher: Launcher, seed: int, replayed: Scenario | Probe | None
) -> Search | list[Found]:
    """Runs under the sanitizer what is meant for a GPU. Gives the search if it found a fault."""
    try:
        with recording() as kernels:
            search = _search(launcher, True, seed, replayed, probes_too=True)
    except CompileError:
        return []  # the GPU's own compile will say so, if it is not just the architecture
    except DeviceError as error:
        return [
            Found("not-sanitized", f"No race or stray read was looked for: {error}", True, None)
        ]
    except GpuopsError:
        return []  # it needs real CuPy arrays
    faults = [each for each in search.found if each.is_fault] if kernels else []
    return search if any(not each.is_warning for each in faults) else faults


def _loose_limit(launcher: Launcher) -> list[Found]:
    contract, oracle = launcher.contract, launcher.oracle
    if contract.has_default_limit and not contract.limits.mismatches:
        return []
    for shapes in [*shapes_like(contract, (16, 1024))[:1], modest_shapes(contract)]:
        for expected in oracle.rounded(oracle.exact(oracle.samples(shapes))):
            if passes_zeros(contract.limits, expected):
                message = (
                    f"The limit, {contract.limits.describe(expected.dtype)}, is so loose that an "
                    f"output of zeros would pass for inputs of the shape {shapes[0]}."
                )
                return [Found("loose-limit", message, True, None)]
    return []


def _report(
    search: Search,
    notes: list[Found],
    contract: Contract,
    device: Device,
    seed: int,
    folder: Path | None,
) -> Report:
    report = Report([], [], search.cases, device.name, seed)
    for each in [*search.distinct, *notes]:
        if each.is_warning and any(each.kind == other.kind for other in report.warnings):
            continue
        inputs = each.case.inputs if isinstance(each.case, Scenario) else ()
        path = saved.save(folder, each.kind, contract, each.case) if folder and each.case else None
        findings = report.warnings if each.is_warning else report.failures
        findings.append(Finding(each.kind, each.message, inputs, path))
    return report
