"""Digests of the code under test, by which a merge tells the shards of two commits apart."""

import sys
import sysconfig
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import replace
from importlib import metadata
from pathlib import Path

from gpuops.compiler.cache import fingerprint
from gpuops.compiler.includes import included_headers
from gpuops.jobs import ENTRY_POINTS, PACKAGE
from gpuops.jobs.kernels.entry import KernelEntry
from gpuops.jobs.names import kernel_id
from gpuops.jobs.settings import is_python_file

_CUDA = (".cu", ".cuh", ".h", ".hpp", ".ptx")
_LIBRARIES = tuple(sysconfig.get_path(key) for key in ("stdlib", "purelib", "platlib", "scripts"))


def source_digests(loaded: Iterable[str]) -> dict[str, str]:
    """By names that are the same on every machine. `loaded` names modules of operators."""
    digests: dict[str, set[str]] = defaultdict(set)
    own = (file for file in PACKAGE.rglob("*") if file.suffix in (".py", ".ptx", *_CUDA))
    digests["gpuops"].add(fingerprint(file.read_bytes() for file in sorted(own)))
    modules = list(_users_modules(loaded))
    folders = {module.parent for module in modules}
    beside = (file for folder in folders for file in _cuda_files(folder))
    for file in {*modules, *beside}:
        digests[file.name].add(fingerprint([file.read_bytes()]))
    for name, digest in _kernels():
        digests[name].add(digest)
    return {name: fingerprint(sorted(found))[:16] for name, found in sorted(digests.items())}


def entry_digests(entries: Iterable[KernelEntry]) -> dict[str, str]:
    """Of each table, the files that it names, and the CUDA files beside those."""
    digests = {}
    for entry in entries:
        functions = ((name or "").rpartition(":")[0] for name in (entry.launcher, entry.reference))
        named = [Path(name) for name in (entry.file, *filter(is_python_file, functions)) if name]
        files = [*named, *(file for own in named for file in sorted(_cuda_files(own.parent)))]
        # Paths start from the current folder, and each shard may have its own flags.
        keys = replace(entry, file=None, launcher=None, reference=None, option=(), table=None)
        keys = replace(keys, save=None, timeout=None)
        parts: list[str | bytes] = [repr(keys), *(file.read_bytes() for file in files)]
        digests[kernel_id(entry.name)] = fingerprint(parts)[:16]
    return digests


def _users_modules(loaded: Iterable[str]) -> Iterator[Path]:
    """An installed package counts only if it brings operators."""
    entries = (entry.module for entry in metadata.entry_points(group=ENTRY_POINTS))
    packages = {module.partition(".")[0] for module in (*loaded, *entries)}
    for name, module in list(sys.modules.items()):
        file = getattr(module, "__dict__", {}).get("__file__")
        if not isinstance(file, str) or name == "__main__" or not Path(file).is_file():
            continue
        is_installed = file.startswith(_LIBRARIES) or "-packages/" in file
        is_users = not is_installed or name.partition(".")[0] in packages
        if is_users and not Path(file).is_relative_to(PACKAGE):
            yield Path(file)


def _cuda_files(folder: Path) -> Iterator[Path]:
    """A launcher may read its kernel only when it runs, and in one shard only."""
    files = (*folder.glob("*"), *folder.glob("[!.]*/*"))
    return (file for file in files if file.suffix in _CUDA and file.is_file())


def _kernels() -> Iterator[tuple[str, str]]:
    """Those that exist by now, with their headers, wherever their text came from."""
    from gpuops.core.kernel import all_kernels, source_of

    for kernel in all_kernels():
        source = source_of(kernel)
        if not Path(source.name).is_relative_to(PACKAGE):
            headers = included_headers(source.text, source.name, source.options) or {}
            macros = [option for option in source.options if "/" not in option]  # paths may differ
            yield f"kernel {kernel.name}", fingerprint([source.text, *macros, *headers.values()])
