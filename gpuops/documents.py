"""Stored JSON with a format name and a version, to and from dataclasses.

The JSON is strict. A float that is not finite is the string "inf", "-inf" or "nan".
"""

import dataclasses
import json
import math
import os
from collections.abc import Callable, Mapping
from functools import cache, partial
from pathlib import Path
from types import NoneType, UnionType
from typing import Any, Literal, NamedTuple, TypeVar, Union, get_args, get_origin, get_type_hints

from gpuops.errors import UsageError
from gpuops.files import save_file

Content = TypeVar("Content")
_Reader = Callable[[Any], Any]

MAX_BYTES = 256 << 20
_KINDS = {
    str: "a string",
    int: "a whole number",
    float: "a number",
    bool: "true or false",
    list: "a list",
    dict: "an object",
}


class Format(NamedTuple):
    name: str
    version: int  # the one that is written; every earlier one is read too
    required: tuple[str, ...] = ()  # fields that a file must give although they have defaults

    @property
    def header(self) -> dict[str, Any]:
        return {"format": self.name, "version": self.version}

    def check(self, document: object) -> None:
        """Raises UsageError with the reason alone, for the caller to name the file."""
        if not isinstance(document, dict) or "format" not in document:
            raise UsageError(f"it is not a {self.name} file")
        if document["format"] != self.name:
            raise UsageError(f"its format is {_shown(document['format'])}, not {self.name}")
        version = document.get("version")
        if type(version) is not int or version < 1:
            raise UsageError(f"its version is {_shown(version)}, which is no version")
        if version > self.version:
            raise UsageError(f"its format is version {_shown(version)}; upgrade gpuops")

    def write(self, path: Path, content: object) -> None:
        """`content` is a dataclass or a dict. Each item of a list in it gets a line."""
        lines = []
        for key, value in (self.header | plain(content)).items():
            text = json.dumps(value)
            if value and isinstance(value, list) and isinstance(value[0], dict):
                text = "[\n  " + ",\n  ".join(map(json.dumps, value)) + "\n ]"
            lines.append(f" {json.dumps(key)}: {text}")
        save_file(path, ("{\n" + ",\n".join(lines) + "\n}\n").encode())

    def read(self, path: str | os.PathLike[str], kind: type[Content]) -> Content:
        """Builds the dataclass `kind`, and checks each value against its annotation.

        Unknown keys are ignored, so a later release may add some without a new version.
        A `__post_init__` may refuse a value with UsageError.
        """
        try:
            document = _load(Path(path))
            self.check(document)
            content: Content = _reader(kind, self.required)(document)  # type: ignore[arg-type]
        except (UsageError, _Mismatch) as error:
            raise UsageError(f"cannot read {os.fspath(path)}: {error}") from None
        return content


def plain(value: Any) -> Any:
    """What strict JSON can hold."""
    if value is None or isinstance(value, str | int):
        return value
    if isinstance(value, float):
        return value if math.isfinite(value) else str(value)
    if isinstance(value, Mapping):
        return {key: plain(item) for key, item in value.items()}
    if dataclasses.is_dataclass(value):
        fields = dataclasses.fields(value)
        return {field.name: plain(getattr(value, field.name)) for field in fields}
    return list(map(plain, value))


def rebuilt(kind: type[Content], value: Any) -> Content:
    """The dataclass that `plain` gave this for."""
    content: Content = _reader(kind, ())(value)  # type: ignore[arg-type]
    return content


def _load(path: Path) -> Any:
    try:
        with path.open("rb") as file:  # a pipe has no size, so the read is limited too
            is_huge = os.fstat(file.fileno()).st_size > MAX_BYTES
            data = b"" if is_huge else file.read(MAX_BYTES + 1)
        if is_huge or len(data) > MAX_BYTES:
            raise UsageError(f"it is larger than {MAX_BYTES >> 20} MB")
    except OSError as error:
        raise UsageError(error.strerror) from None
    try:
        return json.loads(data)  # given bytes, it takes a BOM, UTF-16 and UTF-32
    except json.JSONDecodeError as error:
        where = f"{error.msg.removesuffix(' at')} at line {error.lineno}, column {error.colno}"
        raise UsageError(f"it is not JSON ({where})" if data else "it is empty") from None
    except RecursionError:
        raise UsageError("it is nested too deeply") from None
    except ValueError:  # bytes that are no text, or a number of thousands of digits
        raise UsageError("it is not JSON text") from None


class _Mismatch(Exception):
    """Gathers its place in the document on the way out."""

    place = ""

    def __str__(self) -> str:
        return f"{self.place.removeprefix('.')} {self.args[0]}"


def _shown(value: object) -> str:
    if isinstance(value, list | dict):
        return _KINDS[type(value)]
    text = json.dumps(value)
    return text if len(text) <= 40 else f"{text[:37]}..."


def _checked(value: Any, kind: type) -> Any:
    if type(value) is kind:
        return value
    if kind is float and (type(value) is int or value in ("inf", "-inf", "nan")):
        return float(str(value))  # through text, a vast integer is infinite and not an error
    raise _Mismatch(f"must be {_KINDS[kind]}, not {_shown(value)}")


def _part(read: _Reader, value: Any, key: str | int) -> Any:
    try:
        return read(value)
    except _Mismatch as error:
        step = f".{key}" if str(key).isidentifier() else f"[{_shown(key)}]"
        error.place = step + error.place
        raise


@cache
def _reader(kind: Any, required: tuple[str, ...]) -> _Reader:
    """For dataclasses, lists, tuples, `dict[str, T]`, `T | None` and `Literal`."""
    origin, arguments = get_origin(kind), get_args(kind)
    if dataclasses.is_dataclass(kind):
        return _dataclass_reader(kind, required)
    if origin in (Union, UnionType):
        (read,) = (_reader(member, required) for member in arguments if member is not NoneType)
        return lambda value: None if value is None else read(value)
    if origin is tuple and ... not in arguments:
        return partial(_fixed_tuple, [_reader(member, required) for member in arguments])
    if origin in (list, tuple):
        read = _reader(arguments[0], required)
        return lambda value: origin(_part(read, v, i) for i, v in enumerate(_checked(value, list)))
    if origin is dict:
        read = _reader(arguments[1], required)
        return lambda value: {k: _part(read, v, k) for k, v in _checked(value, dict).items()}
    if origin is Literal:
        return lambda value: _chosen(value, arguments)
    return lambda value: value if kind is Any else _checked(value, kind)


def _fixed_tuple(readers: list[_Reader], value: Any) -> tuple[Any, ...]:
    if len(_checked(value, list)) != len(readers):
        raise _Mismatch(f"must have {len(readers)} items, not {len(value)}")
    return tuple(_part(read, value[i], i) for i, read in enumerate(readers))


def _chosen(value: Any, choices: tuple[Any, ...]) -> Any:
    if value not in choices:
        raise _Mismatch(f"must be one of {', '.join(map(str, choices))}, not {_shown(value)}")
    return value


def _dataclass_reader(kind: Any, required: tuple[str, ...]) -> _Reader:
    hints, fields = get_type_hints(kind), dataclasses.fields(kind)
    readers = {field.name: _reader(hints[field.name], required) for field in fields}
    needed = [
        field.name
        for field in fields
        if field.name in required or field.default is field.default_factory is dataclasses.MISSING
    ]

    def read(value: Any) -> Any:
        given = _checked(value, dict)
        for name in needed:
            _part(_present, name in given, name)
        return kind(**{k: _part(readers[k], v, k) for k, v in given.items() if k in readers})

    return read


def _present(is_present: bool) -> None:
    if not is_present:
        raise _Mismatch("is missing")
