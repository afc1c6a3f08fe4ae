"""Validates one case, and then counts or times it."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial

from gpuops import ops
from gpuops.bench.counts import Counts, counting
from gpuops.bench.problems import Launching, OperatorProblem
from gpuops.bench.results import Counters, Measurement, Times, Timing
from gpuops.bench.staging import Staged, sample_of
from gpuops.bench.targets import HOST_OPERATOR
from gpuops.bench.timing import Gpu, device_time, host_times
from gpuops.bench.workloads import COMPUTE_BOUND, Workload, operator_workloads
from gpuops.catalog import REGISTRY
from gpuops.core.kernel import recording
from gpuops.devices.protocol import Device
from gpuops.emulator.options import launching
from gpuops.errors import DeviceError, GpuopsError, UsageError, failure_text
from gpuops.numerics.dtypes import as_dtype


def count_case(workload: Workload, device: Device, seed: int) -> tuple[Measurement, Counts]:
    case, counts = Measurement(workload.name, workload.family), Counts()
    with _recording_failure(case), launching(assemble=True):  # one compile then gives the registers
        problem = workload.problem("counts")
        hosts = problem.draw(seed)
        problem.validate(hosts, device, seed)
        staged = Staged(problem, hosts, device)
        with counting(f"sm_{device.capability}") as counts:
            staged.run()
        case.shapes, case.bytes = list(problem.shapes), staged.bytes_moved
        case.kernels = [launch.kernel for launch in counts.launches]
        case.counts = _counters(counts, staged, all_are_full=workload.family in COMPUTE_BOUND)
    return case, counts


def time_case(workload: Workload, device: Device, seed: int, gpu: Gpu) -> Measurement:
    case = Measurement(workload.name, workload.family)
    with _recording_failure(case), _finding_faults(device):
        gpu.release()
        problem = workload.problem("times")
        sample = sample_of(workload, problem)
        hosts = sample.draw(seed)
        sample.validate(hosts, device, seed)
        with recording() as launches:
            staged = Staged(problem, hosts, device)
            staged.verify(sample, must_repeat=workload.sample is not None)
        case.shapes, case.bytes = list(problem.shapes), staged.bytes_moved
        case.kernels = [launch.name for launch in launches]

        time = partial(device_time, gpu, bytes_moved=case.bytes)
        own, megahertz = time(staged.run), gpu.megahertz()
        beside, absent = {"copy": time(gpu.copier(case.bytes // 2))}, []
        if isinstance(problem, OperatorProblem):
            for name, run in gpu.peers(problem.case, staged.inputs).items():
                try:
                    beside[name] = time(run)
                except Exception as error:  # it may lack the dtype, or a library such as cuBLAS
                    absent.append(f"{name} did not run: {_first_line(error)}")
        case.times, case.message = Times(own, beside, megahertz), "; ".join(absent)
    return case


def time_host(device: Device, gpu: Gpu) -> dict[str, Timing]:
    operator, shape = REGISTRY.find(HOST_OPERATOR), (1024,)
    problem = next(operator_workloads(operator, [as_dtype("float32")], shape)).at(shape)
    assert isinstance(problem, OperatorProblem)
    with recording() as launches:
        staged = Staged(problem, problem.draw(0), device)
    runs: dict[str, Launching] = {
        "RawKernel": gpu.bare(launches[0]),
        "plan.run": staged.run,
        "ops.add": partial(ops.add, *map(gpu.as_array, staged.inputs)),
        **{f"{name}.add": run for name, run in gpu.peers(problem.case, staged.inputs).items()},
    }
    return host_times(gpu, {name: run for name, run in runs.items() if _works(run)})


def _works(run: Launching) -> bool:
    try:
        run()
    except GpuopsError:
        raise
    except Exception:  # a peer's trouble, which the cases have reported
        return False
    return True


@contextmanager
def _recording_failure(case: Measurement) -> Iterator[None]:
    try:
        yield
    except (DeviceError, UsageError, MemoryError) as error:
        case.verdict, case.message = "blocked", str(error) or "the host is out of memory"
    except (Exception, SystemExit) as error:  # a user's launcher or reference may raise anything
        case.verdict, case.message = "failed", failure_text(error)


@contextmanager
def _finding_faults(device: Device) -> Iterator[None]:
    """CuPy may meet a fault first, in any call. That fails this case, and blocks the later ones."""
    device.synchronize()
    try:
        yield
    except GpuopsError:
        raise
    except Exception:
        device.synchronize()
        raise


def _first_line(error: Exception) -> str:
    return f"{type(error).__name__}: {error}".splitlines()[0]


def _counters(counts: Counts, staged: Staged, all_are_full: bool) -> Counters:
    operands = [*staged.inputs, *staged.outputs]
    largest = max(tensor.size for tensor in staged.inputs)
    full = [tensor for tensor in operands if all_are_full or tensor.size >= largest]
    resources, accesses = [launch.resources for launch in counts.launches], counts.accesses()
    reads = [counts.reads(tensor) for tensor in full if tensor in staged.inputs and tensor.size]
    shared = [access for launch in counts.launches for access in launch.shared_accesses]
    ways, place = counts.worst_conflict()
    return Counters(
        registers=max((usage.registers for usage in resources), default=0),
        spill_bytes=sum(usage.spill_bytes for usage in resources),
        local_bytes=max((usage.local_bytes for usage in resources), default=0),
        access_bytes=min(counts.widths(*full), default=0),
        requests=sum(access.requests for access in accesses),
        needed_bytes=sum(access.needed for access in accesses),
        sector_bytes=sum(access.touched for access in accesses),
        reads=max(reads, default=0.0),
        conflict_ways=ways,
        conflict_at=place,
        bank_passes=sum(access.passes for access in shared),
    )
