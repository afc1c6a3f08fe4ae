"""Installs each library's front end once the library is imported, and takes it away again."""

from __future__ import annotations

import importlib.util
import sys
import threading
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from importlib.abc import Loader, MetaPathFinder
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from gpuops.devices.protocol import Device

# The module whose `installed(device)` patches each library. They are installed in this order.
FRONT_ENDS = {
    "torch": "gpuops.frontends.torch.cuda",
    "triton": "gpuops.frontends.triton.driver",
    "cupy": "gpuops.frontends.cupy.installing",
}
# The front end takes the place of these packages, so they need not be installed.
_REPLACED = {"cupy": "cupy", "cupyx": "cupy"}

_installed: set[str] = set()  # by whichever `with` block came first


def open_device(choice: Device | str) -> Device:
    from gpuops.devices.discovery import get_device  # a process that needs none stays light

    return get_device(choice)


@contextmanager
def front_ends(
    device: Device | str, chosen: Mapping[str, str] = FRONT_ENDS, replacing: bool = True
) -> Iterator[None]:
    """A front end that an enclosing block has installed stays as it is.

    Unless `replacing`, each waits for the real library, which is then whole again afterwards.
    """
    with ExitStack() as stack:
        watcher = _ImportWatcher(device, dict(chosen), _REPLACED if replacing else {}, stack)
        sys.meta_path.insert(0, watcher)
        stack.callback(sys.meta_path.remove, watcher)
        watcher.install_due()
        yield


class _ImportWatcher(MetaPathFinder):
    def __init__(
        self,
        device: Device | str,
        waiting: dict[str, str],
        replaced: Mapping[str, str],
        stack: ExitStack,
    ) -> None:
        self._device, self._waiting, self._replaced, self._stack = device, waiting, replaced, stack
        self._importing: list[str] = []  # one library may import another
        self._lock = threading.RLock()

    def find_spec(
        self, fullname: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        if self._replaced.get(fullname) in self._waiting:
            self._install(self._replaced[fullname])
            return importlib.util.find_spec(fullname)
        if fullname not in self._waiting:
            return None
        for finder in sys.meta_path[sys.meta_path.index(self) + 1 :]:
            spec = finder.find_spec(fullname, path, target)
            if spec and spec.loader:
                spec.loader = _WatchedLoader(spec.loader, self)
            if spec:
                return spec
        return None

    @contextmanager
    def importing(self, library: str) -> Iterator[None]:
        self._importing.append(library)
        try:
            yield
        finally:
            self._importing.remove(library)
        if not self._importing:
            self.install_due()

    def install_due(self) -> None:
        for library in [*self._waiting]:
            if sys.modules.get(library):
                self._install(library)

    def _install(self, library: str) -> None:
        with self._lock:
            if library not in self._waiting:
                return
            front_end = importlib.import_module(self._waiting.pop(library))
            if library not in _installed:
                self._stack.enter_context(front_end.installed(open_device(self._device)))
                _installed.add(library)
                self._stack.callback(_installed.remove, library)


class _WatchedLoader(Loader):
    def __init__(self, loader: Loader, watcher: _ImportWatcher) -> None:
        self._loader, self._watcher = loader, watcher

    def __getattr__(self, name: str) -> Any:
        return getattr(self._loader, name)

    def create_module(self, spec: ModuleSpec) -> ModuleType | None:
        return self._loader.create_module(spec)

    def exec_module(self, module: ModuleType) -> None:
        assert module.__spec__
        module.__loader__ = module.__spec__.loader = self._loader
        with self._watcher.importing(module.__name__):
            self._loader.exec_module(module)
