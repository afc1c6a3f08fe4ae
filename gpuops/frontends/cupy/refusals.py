"""What CuPy has and this does not is refused by name."""

from types import ModuleType
from typing import Any, NoReturn

from gpuops.emulator.options import monitored
from gpuops.errors import DeviceError


def refuse(name: str, reason: str = "") -> NoReturn:
    """A session hears of it, so a program that falls back on something else is not green."""
    with monitored(name):
        raise DeviceError(f"{name} does not run on the CPU device" + f": {reason}" * bool(reason))


def lacking(owner: str, name: str) -> AttributeError:
    return AttributeError(f"{owner}.{name} is not in CuPy, or does not run on the CPU device")


class Refused(ModuleType):
    """A module, a class or a function. Importing it is harmless, and calling it is refused."""

    def __getattr__(self, name: str) -> "Refused":
        if name.startswith("_"):
            raise lacking(self.__name__, name)
        return Refused(f"{self.__name__}.{name}")

    def __mro_entries__(self, bases: object) -> tuple[type]:
        """A subclass can be defined, and has no instances."""
        return (type(self.__name__, (), {"__new__": lambda *_, **__: self()}),)

    def __call__(self, *arguments: Any, **keywords: Any) -> NoReturn:
        refuse(self.__name__)
