"""A file to which all the processes of a run append, so that not even a crash loses a fault.

An empty line is a launch. Any other is JSON: an incident, or text that says what went unchecked.
"""

import json
import os
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

from gpuops.documents import plain, rebuilt
from gpuops.harness.places import Place


class Incident(NamedTuple):
    """A fault, a refused launch, or something else that is wrong with a kernel."""

    kernel: str
    kind: str
    message: str
    cause: str  # equal for those that one change would fix
    waiver: str = ""  # the one that lets it pass
    test: str = ""  # that pytest was running
    places: tuple[Place, ...] = ()


def append(path: str, incident: Incident | str | None) -> None:
    """None is a launch. The file is opened anew, since a program may close what it inherits."""
    try:
        file = os.open(path, os.O_WRONLY | os.O_APPEND)
    except FileNotFoundError:  # this process has outlived the run
        return
    try:
        os.write(file, (json.dumps(plain(incident)) if incident else "").encode() + b"\n")
    finally:
        os.close(file)


@dataclass
class Journal:
    """What has been read of the file so far."""

    path: Path
    launches: int = 0
    incidents: list[Incident] = field(default_factory=list)
    gaps: set[str] = field(default_factory=set)
    _position: int = 0

    def read_on(self) -> list[Incident]:
        """Returns the incidents that are new."""
        with self.path.open("rb") as file:
            file.seek(self._position)
            data = file.read()
        *lines, unfinished = data.split(b"\n")
        self._position += len(data) - len(unfinished)
        self.launches += lines.count(b"")
        entries = [json.loads(line) for line in lines if line]
        self.gaps |= {entry for entry in entries if isinstance(entry, str)}
        new = [_incident(*entry) for entry in entries if isinstance(entry, list)]
        self.incidents += new
        return new


def _incident(*fields: Any) -> Incident:
    *texts, places = fields
    return Incident(*texts)._replace(places=tuple(rebuilt(Place, place) for place in places))
