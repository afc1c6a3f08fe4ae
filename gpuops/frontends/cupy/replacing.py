"""Makes `import cupy` give ours, whether CuPy is installed or not."""

import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from importlib.abc import Loader, MetaPathFinder
from importlib.machinery import ModuleSpec
from types import ModuleType

from gpuops.frontends.cupy.modules import modules
from gpuops.frontends.cupy.refusals import Refused

_PACKAGES = ("cupy", "cupyx")


class _Importer(MetaPathFinder, Loader):
    """Any submodule imports, so that a library loads though it has a use for one that we lack."""

    def find_spec(
        self, fullname: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        return ModuleSpec(fullname, self, is_package=True) if _is_cupys(fullname) else None

    def create_module(self, spec: ModuleSpec) -> ModuleType:
        return modules().get(spec.name) or Refused(spec.name)

    def exec_module(self, module: ModuleType) -> None:
        pass


@contextmanager
def replaced() -> Iterator[None]:
    sys.meta_path.insert(0, importer := _Importer())
    try:
        yield
    finally:
        sys.meta_path.remove(importer)
        for name in [*filter(_is_cupys, sys.modules)]:
            del sys.modules[name]


def _is_cupys(module: str) -> bool:
    return module.partition(".")[0] in _PACKAGES
