"""Writes a file whole, or not at all, and keeps a folder for temporary ones."""

import atexit
import os
import secrets
import shutil
import tempfile
from collections.abc import Iterable
from pathlib import Path

from gpuops.errors import UsageError

_scratch: list[Path] = []  # the folder, once there is one


def write_atomically(path: Path, data: bytes) -> None:
    """Makes the folders on the way. Raises OSError."""
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".{secrets.token_hex(8)}.partial")
    try:
        partial.write_bytes(data)
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def save_file(path: Path, data: bytes) -> None:
    """For a path that a user chose. A link stays a link, and a failure is a UsageError."""
    try:
        write_atomically(_target(path), data)
    except OSError as error:
        raise UsageError(f"cannot write {path}: {error.strerror}") from None


def check_writable(paths: Iterable[str | os.PathLike[str] | None]) -> None:
    """Refuses now what `save_file` would refuse after a long run. It skips None."""
    targets = set()
    for path in map(Path, filter(None, paths)):
        try:
            target = _target(path)
            folder = next(parent for parent in target.parents if parent.exists())
        except OSError as error:
            raise UsageError(f"cannot write {path}: {error.strerror}") from None
        if not (folder.is_dir() and os.access(folder, os.W_OK | os.X_OK)):
            raise UsageError(f"cannot write {path}: {folder} is not a writable folder")
        if target in targets:
            raise UsageError(f"cannot write {path} twice; give each output a name of its own")
        targets.add(target)


def scratch_folder() -> Path:
    """It lasts as long as this process."""
    if not _scratch:
        _scratch.append(Path(tempfile.mkdtemp(prefix="gpuops-")))
        atexit.register(shutil.rmtree, _scratch[0], ignore_errors=True)
    return _scratch[0]


def lend_scratch_folder(folder: Path) -> None:
    """One that another process removes, since this one may be killed."""
    _scratch[:] = [folder]


def _target(path: Path) -> Path:
    if path.exists() and not path.is_file():  # renaming onto /dev/null would replace the device
        raise UsageError(f"cannot write {path}: it is not a regular file")
    return Path(os.path.realpath(path))
