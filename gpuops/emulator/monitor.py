"""What a session learns of the launches inside it, and which findings it lets pass."""

from collections.abc import Container
from typing import Protocol

from gpuops.errors import GpuopsError


class LaunchMonitor(Protocol):
    def count_launch(self) -> None: ...

    def note_error(self, kernel: str, error: GpuopsError) -> None:
        """Called before the error is raised, since the program may catch it."""

    def waives(self, kernel: str, error: GpuopsError) -> bool:
        """If so, the launch is undone, and runs again with that kind `unchecked`."""

    def unchecked(self, kernel: str) -> Container[str]:
        """Of `race` and `uninitialised`, those that it has waived in this kernel."""
