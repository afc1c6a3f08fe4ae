"""What a run says before and after, and its exit status."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from textwrap import indent

from gpuops import __version__
from gpuops.devices.protocol import Device
from gpuops.emulator.options import sanitizer_warnings
from gpuops.errors import first_few
from gpuops.frontends.journal import Incident, Journal
from gpuops.frontends.waivers import UNSUPPORTED, Waiver

_WRONG, _NOT_CHECKED = 1, 3
_MAX_TESTS = 3  # named for each finding


def heading(device: Device) -> list[str]:
    return [
        f"gpuops {__version__}: kernels run on the CPU device, {device.name} "
        f"({device.description})",
        *(f"gpuops: warning: {text}" for text in sanitizer_warnings("cpu")),
    ]


def exit_status(journal: Journal, own: int) -> int:
    """`own` is the program's."""
    kinds = {incident.kind for incident in journal.incidents if not incident.waiver}
    if kinds - {UNSUPPORTED}:
        return _WRONG
    return own or (_NOT_CHECKED if kinds or not journal.launches else 0)


def summary(journal: Journal, waivers: Sequence[Waiver]) -> list[str]:
    """The last line is the verdict."""
    failing = [incident for incident in journal.incidents if not incident.waiver]
    waived = {incident.waiver: incident for incident in reversed(journal.incidents)}
    waived.pop("", None)
    lines = [*describe_incidents(failing)]
    for text, incident in waived.items():
        lines += [f"WAIVED {text}", "  " + incident.message.partition("\n")[0]]
    lines += [f"gpuops: warning: {text}" for text in warnings_about(journal, waivers)]

    kinds = [kind for _, kind, _ in by_cause(failing)]
    unsupported = kinds.count(UNSUPPORTED)
    launches = _count(journal.launches, "launch", "launches")
    done = "ran unsanitized" if sanitizer_warnings("cpu") else "checked"
    parts = [
        f"{launches} {done} on the CPU device",
        _count(len(kinds) - unsupported, "fault", "faults"),
        *[f"{len(waived)} waived"] * bool(waived),
        *[f"{_count(unsupported, 'kernel', 'kernels')} that it cannot run"] * bool(unsupported),
    ]
    if not journal.launches and not kinds:
        parts = ["no kernel was launched on the CPU device, so nothing was checked (0 launches)"]
    return [*lines, f"gpuops: {', '.join(parts)}"]


def warnings_about(journal: Journal, waivers: Sequence[Waiver]) -> list[str]:
    used = {incident.waiver for incident in journal.incidents}
    unmatched = (f"this waiver matched nothing: {own}" for own in waivers if str(own) not in used)
    return [*unmatched, *sorted(journal.gaps), *sanitizer_warnings("cpu")]


def describe_incidents(incidents: Sequence[Incident], with_tests: bool = True) -> Iterator[str]:
    for (kernel, kind, _), alike in by_cause(incidents).items():
        word = "NOT RUN" if kind == UNSUPPORTED else "FAILED"
        yield f"{word} {kind} in {kernel}" + f", {len(alike):,} times" * (len(alike) > 1)
        yield indent(alike[0].message, "  ")
        tests = [*dict.fromkeys(incident.test for incident in alike if incident.test)]
        if tests and with_tests:
            yield f"  in {first_few(tests, _MAX_TESTS)}"


def by_cause(incidents: Sequence[Incident]) -> dict[tuple[str, str, str], list[Incident]]:
    groups = defaultdict(list)
    for incident in incidents:
        groups[incident.kernel, incident.kind, incident.cause].append(incident)
    return groups


def _count(number: int, one: str, several: str) -> str:
    return f"{number:,} {one if number == 1 else several}" if number else f"no {several}"
