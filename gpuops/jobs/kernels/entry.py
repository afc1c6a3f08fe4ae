"""What to check, and how. The fields are named like the flags of `gpuops check`."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True)
class KernelEntry:
    """Plain data, since workers get a copy. Paths start from the current folder."""

    name: str = ""
    file: str | None = None
    launcher: str | None = None  # a Python function, in the file's place
    reference: str | None = None
    signature: str | None = None
    where: Sequence[str] = ()

    # For a file.
    kernel: str | None = None
    grid: str | None = None
    block: str | None = None
    shared: str | None = None
    arg: Sequence[str] = ()
    threads: int = 256
    dtype: Sequence[str] = ()
    define: Sequence[str] = ()
    option: Sequence[str] = ()

    # For a launcher.
    arrays: str | None = None
    layouts: Sequence[str] = ()

    torch: bool = False
    strict: bool | None = None
    precision: str | None = None
    inplace: bool = False
    aligned: bool = False
    output_init: float | None = None
    deterministic: bool = True
    max_elements: int | None = None
    domain: Any = None  # LOW,HIGH as text or as a pair, or such pairs by the inputs' names
    waive: Sequence[str] = ()
    ulp: float | None = None
    rtol: float | None = None
    atol: float | None = None
    mismatches: float = 0
    save: str | None = None
    replay: str | None = None

    @property
    def compiler_options(self) -> list[str]:
        return [*(f"-D{macro}" for macro in self.define), *self.option]
