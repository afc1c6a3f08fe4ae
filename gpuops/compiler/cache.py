"""A disk cache that can only ever cost time: whatever goes wrong with it is a miss."""

import contextlib
import hashlib
import os
import re
from collections.abc import Callable, Iterable
from pathlib import Path

from gpuops.files import write_atomically

_DIGEST_BYTES = hashlib.sha256().digest_size
_KEY = re.compile(r"[0-9a-f]{64}")
_MAX_SECTION_BYTES = 2 << 30
_ONE_IN_256 = "00"  # of the keys start so. Listing the folder at every write would be slow.


def cache_folder() -> Path | None:
    """Where entries go, or None for a user who has no home."""
    if chosen := os.environ.get("GPUOPS_CACHE_DIR"):
        return Path(chosen)
    base = Path(os.environ.get("XDG_CACHE_HOME", ""))
    try:
        return (base if base.is_absolute() else Path.home() / ".cache") / "gpuops"
    except RuntimeError:
        return None


def fingerprint(parts: Iterable[str | bytes]) -> str:
    digest = hashlib.sha256()
    for part in parts:
        # Hashing each part alone keeps ("ab", "c") apart from ("a", "bc").
        data = part.encode(errors="surrogatepass") if isinstance(part, str) else part
        digest.update(hashlib.sha256(data).digest())
    return digest.hexdigest()


def cached(section: str, key: str, build: Callable[[], bytes]) -> bytes:
    """The entry under `key`, built and stored first if it is missing or damaged."""
    folder = cache_folder()
    if folder is None:
        return build()
    path = folder / section / key
    with contextlib.suppress(OSError):
        entry = path.read_bytes()
        checksum, payload = entry[:_DIGEST_BYTES], entry[_DIGEST_BYTES:]
        if hashlib.sha256(payload).digest() == checksum:
            return payload
    payload = build()
    with contextlib.suppress(OSError):
        write_atomically(path, hashlib.sha256(payload).digest() + payload)
        if key.startswith(_ONE_IN_256):
            evict(path.parent, _MAX_SECTION_BYTES)
    return payload


def evict(section: Path, most_bytes: int) -> None:
    """Deletes the entries that were used longest ago, and never a file of another kind."""
    entries = []
    for file in os.scandir(section):
        with contextlib.suppress(OSError):  # another process may be doing the same
            if _KEY.fullmatch(file.name):
                status = file.stat()
                entries.append((max(status.st_atime, status.st_mtime), status.st_size, file.path))
    for _, size, path in sorted(entries, reverse=True):
        most_bytes -= size
        if most_bytes < 0:
            Path(path).unlink(missing_ok=True)
