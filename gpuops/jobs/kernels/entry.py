"""What to check, and how. The fields are named like the flags of `gpuops check`."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from gpuops.checker.acceptances import Acceptance


@dataclass(frozen=True)
class KernelEntry:
    """Plain data, since workers get a copy. Paths start from the current folder."""

    name: str = ""
    file: str | None = None
    launcher: str | None = None  # a Python function, in the file's place
    reference: str | None = None
    like: str | None = None  # an operator, in the reference's place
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
    warnings_as_errors: bool = False
    save: str | None = None
    replay: str | None = None

    # Only a table has these.
    accept: Sequence[Acceptance] = ()
    timeout: float | None = None
    table: tuple[str, int] | None = None  # the file and the line where it starts

    @property
    def compiler_options(self) -> list[str]:
        return [*(f"-D{macro}" for macro in self.define), *self.option]

    def flags(self) -> list[str]:
        """Those that give the fields which are not at their defaults."""
        words = []
        for name, default in vars(KernelEntry()).items():
            value, flag = getattr(self, name), flag_of(name)
            if isinstance(value, bool):
                words += [flag if value else f"--no-{flag[2:]}"] * (value != default)
            elif value != default:
                items = value if isinstance(value, list | tuple) else [value]
                words += [f"{flag}{'=' * flag.startswith('--')}{item}" for item in items]
        return words

    def packed(self) -> dict[str, Any]:
        return vars(self) | {"accept": list(map(tuple, self.accept))}

    @classmethod
    def unpacked(cls, fields: Mapping[str, Any]) -> "KernelEntry":
        return cls(**{**fields, "accept": [Acceptance(*own) for own in fields["accept"]]})


def flag_of(field: str) -> str:
    return "-D" if field == "define" else f"--{field.replace('_', '-')}"
