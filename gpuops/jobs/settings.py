"""A run's settings, from flags, the environment, ini keys and `[tool.gpuops]`, in that order."""

import contextlib
import os
import random
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal, NamedTuple

from gpuops.devices.names import DEVICE_NAMES, checked_device_name
from gpuops.errors import UsageError, suggestion
from gpuops.frontends.waivers import parse_waiver

CASE_TIMEOUT = 300
REPORTS = ("json", "junit", "html", "sarif")
_ARRAYS = ("numpy", "torch", "cupy")
SkipRule = tuple[str, str]  # of a skip or an xfail: a glob of case ids, and the reason


@dataclass(frozen=True)
class Settings:
    """Plain data, since workers get a copy."""

    operator: tuple[str, ...] = ()
    dtype: tuple[str, ...] = ()
    case: tuple[str, ...] = ()
    tier: str = "quick"
    seed: int = 0
    repeat: int = 1
    shard: tuple[int, int] | None = None
    last_failed: bool = False
    list: bool = False
    load: tuple[str, ...] = ()
    using: str | None = None
    arrays: str | None = None
    skip: tuple[SkipRule, ...] = ()
    xfail: tuple[SkipRule, ...] = ()
    waive: tuple[tuple[str, str, str], ...] = ()  # the fields of each `Waiver`
    device: str | None = None
    workers: int | str | None = None
    timeout: float | None = None
    exitfirst: bool = False
    json: str | None = None
    junit: str | None = None
    html: str | None = None
    sarif: str | None = None
    coverage: str | None = None

    # These are not options.
    project: str = "."  # the folder of pyproject.toml, if there is one
    is_job: bool = False  # whether gpuops schedules and judges the whole pytest run
    command: tuple[str, ...] = ()  # the words that started `gpuops validate`, if that runs it
    failures: tuple[tuple[str, int], ...] = ()  # for `last_failed`: ids and their seeds
    kernels: tuple[dict[str, Any], ...] = ()  # packed entries, which `gpuops check` runs instead

    @property
    def names_a_gpu(self) -> bool:
        return (self.device or "").startswith("cuda")

    @property
    def modules(self) -> tuple[str, ...]:
        """The user's, which the run imports. Which of a library's are loaded varies by process."""
        using = filter(None, [self.using])
        return (*self.load, *(name for name in using if name.partition(".")[0] not in _ARRAYS))

    @property
    def array_library(self) -> str:
        """That of `using`. A library's own functions take its own arrays."""
        package = (self.using or "").partition(".")[0]
        is_library = package in _ARRAYS and not is_python_file(self.using or "")
        return self.arrays or (package if is_library else "numpy")

    def entry_of(self, id: str) -> Mapping[str, Any]:
        """Packed. Empty unless the id is a kernel's."""
        return next((own for own in self.kernels if id.partition("/")[2] == own["name"]), {})

    @property
    def reports(self) -> dict[str, str | None]:
        return {key: getattr(self, key) for key in REPORTS}


def parse_seed(text: str) -> int:
    if text == "random":
        return random.SystemRandom().getrandbits(32)
    _require(r"[0-9]{1,20}", text, "the seed must be 'random' or a whole number of 1 to 20 digits")
    return int(text)


def is_python_file(target: str) -> bool:
    """As against the name of a module."""
    return target.lower().endswith(".py")


def _require(pattern: str, text: str, rule: str) -> str:
    if not re.fullmatch(pattern, text, re.DOTALL):
        raise UsageError(f"{rule}, not {text!r}")
    return text


def _repeat(text: str) -> int:
    return int(_require(r"[1-9][0-9]{0,5}", text, "repeat must be a number from 1 to 999999"))


def _shard(text: str) -> tuple[int, int]:
    found = re.fullmatch(r"([0-9]{1,6})/([0-9]{1,6})", text)
    if not (found and 1 <= int(found[1]) <= int(found[2])):
        raise UsageError(f"the shard must be I/N with I from 1 to N, such as 2/4, not {text!r}")
    return int(found[1]), int(found[2])


def _workers(text: str) -> int | str:
    if text != "auto" and not (re.fullmatch(r"[0-9]{1,3}", text) and int(text) <= 256):
        raise UsageError(f"the number of workers must be 'auto' or from 0 to 256, not {text!r}")
    return text if text == "auto" else int(text)


def parse_timeout(text: str) -> float:
    rule = "the timeout must be a number of seconds below a million, or 0 for none"
    return float(_require(r"[0-9]{1,6}(\.[0-9]{0,6})?|\.[0-9]{1,6}", text, rule))


def _path(text: str) -> str:
    return _require(r"[^\0]+", text, "a report needs the name of a file")


def _using(text: str) -> str:
    return _require(r"[^\0]+", text, "using needs a module or a .py file")


def _arrays(text: str) -> str:
    return _require("|".join(_ARRAYS), text, "arrays must be numpy, torch or cupy")


def _skip_rule(text: str) -> SkipRule:
    rule = "a skip or an expected failure needs a reason, as in 'GLOB: REASON'"
    glob, _, reason = _require(r"\S+: \s*\S.*", text, rule).partition(": ")
    return glob, reason.strip()


def _waiver(text: str) -> tuple[str, ...]:
    return tuple(parse_waiver(text))


class Option(NamedTuple):
    # Of a "list", the first source that gives any wins. A "sum" takes from all sources.
    kind: Literal["value", "list", "sum", "switch"]
    help: str
    parse: Callable[[str], object] = str


OPTIONS = {
    "operator": Option("list", "validate only the operators that match this name or glob"),
    "dtype": Option("list", "validate only this dtype, or floats or integers"),
    "case": Option("list", "run only the suite's cases with this id or glob"),
    "tier": Option("value", "the suite's cases: quick (default) or full"),
    "seed": Option("value", "a whole number, or 'random' (default: 0)", parse_seed),
    "repeat": Option("value", "run each case this often, each time with the next seed", _repeat),
    "shard": Option("value", "I/N: run only the I-th of N parts", _shard),
    "last-failed": Option("switch", "run only the cases that failed last, with their seeds"),
    "list": Option("switch", "list the tests, and run none"),
    "load": Option("sum", "import this module or file first, for the operators that it registers"),
    "using": Option("value", "validate this module's or file's functions, not the kernels", _using),
    "arrays": Option("value", "what those functions take: numpy, torch or cupy", _arrays),
    "skip": Option("sum", "'GLOB: REASON': skip the cases whose ids match", _skip_rule),
    "xfail": Option("sum", "'GLOB: REASON': the cases whose ids match must fail", _skip_rule),
    "waive": Option("sum", "'KERNEL:KIND: REASON': when emulating, let that finding pass", _waiver),
    "device": Option("value", f"{DEVICE_NAMES}. Default: auto", checked_device_name),
    "workers": Option("value", "the number of worker processes, or 'auto', like -n", _workers),
    "timeout": Option(
        "value", f"seconds for each test (default: {CASE_TIMEOUT} a case)", parse_timeout
    ),
    "exitfirst": Option("switch", "stop at the first failure, like -x"),
    "json": Option("value", "write a JSON report to this file", _path),
    "junit": Option("value", "write a JUnit report to this file", _path),
    "html": Option("value", "write an HTML report to this file", _path),
    "sarif": Option("value", "write the findings to this file as SARIF", _path),
    "coverage": Option("value", "write the line coverage of device code as lcov", _path),
}
# In a file, `list` would make every run a green one that runs nothing.
FILE_KEYS = [key for key in OPTIONS if key != "list"]
_NUMERIC_PARSERS = (parse_seed, _repeat, _workers, parse_timeout)
_JOB_KEYS = ("shard", "list", "workers", "timeout", "exitfirst", *REPORTS)
_CHECK_KEYS = ("kernel", "warnings-as-errors")  # kernels/tables.py reads these
_OVERRIDDEN_BY = {
    "case": ("operator", "dtype", "shard", "repeat", "last-failed"),  # as a rerun command needs
    "operator": ("case",),
}


class SettingSource(NamedTuple):
    values: Mapping[str, object]  # by key, with None for what is not given
    file: Path | None = None


def resolve(
    flags: Mapping[str, object],
    start: Path,
    ini: SettingSource | None = None,
    has_suite: bool = True,
) -> Settings:
    """Looks for pyproject.toml in the folder `start` and above it."""
    project = read_project(start, has_suite)
    for key in project.values.keys() - {*FILE_KEYS, *_CHECK_KEYS}:
        hint = suggestion(key, [*FILE_KEYS, *_CHECK_KEYS])
        raise UsageError(f"{project.file}: there is no setting {key!r}; {hint}")
    first = _parse(SettingSource(flags))
    values: dict[str, Any] = {}
    for given in [*map(_parse, filter(None, (project, ini))), first]:
        for key in given:
            for overridden in _OVERRIDDEN_BY.get(key, ()):
                values.pop(overridden, None)
        sums = [key for key in given if OPTIONS[key].kind == "sum"]
        values |= given | {key: given[key] + values.get(key, ()) for key in sums}
    if "arrays" in first and "using" not in values:
        raise UsageError("arrays says what the functions of a module take, so it needs using")
    # The variable alone makes no job of a run, since it is set for unrelated ones too.
    is_job = any(map(values.get, _JOB_KEYS)) or values.get("device", "").startswith("cuda")
    if "device" not in first and (variable := os.environ.get("GPUOPS_DEVICE")):
        values["device"] = variable
    return Settings(
        **{key.replace("-", "_"): value for key, value in values.items()},
        project=os.path.relpath(project.file.parent if project.file else start),
        is_job=is_job,
    )


def named_reports(
    flags: Mapping[str, object],
    start: Path,
    ini: SettingSource | None = None,
    has_suite: bool = True,
) -> dict[str, str]:
    """As far as they can be told from settings that `resolve` refuses."""
    sources = [*filter(None, [ini]), SettingSource(flags)]
    with contextlib.suppress(UsageError):
        sources.insert(0, read_project(start, has_suite, _loads_own_keys))
    return {
        key: _rebased(key, text, source.file)
        for source in sources
        for key in REPORTS
        if isinstance(text := source.values.get(key), str) and not flags.get("list")
    }


def _loads(text: str) -> dict[str, Any]:
    import tomllib

    return tomllib.loads(text)


def _loads_own_keys(text: str) -> dict[str, Any]:
    """A mistake in a kernel's table need not hide the names of the reports."""
    try:
        return _loads(text)
    except ValueError:
        return _loads("".join(re.findall(r"(?ms)^\[tool\.gpuops\].*?(?=^\[|\Z)", text)))


def read_project(
    start: Path, has_suite: bool = True, loads: Callable[[str], dict[str, Any]] = _loads
) -> SettingSource:
    """The table's job is the suite's. Other runs must not take its shard, or its reports."""
    candidates = (folder / "pyproject.toml" for folder in (start, *start.parents))
    file = next(filter(os.path.isfile, candidates), None)
    try:
        # With its zeros, a file in UTF-16 would be passed over, and not refused.
        if file is None or b"gpuops" not in (data := file.read_bytes()).replace(b"\0", b""):
            return SettingSource({}, file)
        tools = loads(data.decode("utf-8-sig")).get("tool")
    except (OSError, ValueError, RecursionError) as error:
        raise UsageError(f"cannot read {file}: {error}") from None
    table = tools.get("gpuops", {}) if isinstance(tools, dict) else {}
    if not isinstance(table, dict):
        raise UsageError(f"{file}: tool.gpuops must be a table")
    left = () if has_suite else (*_JOB_KEYS, "coverage")
    return SettingSource({key: value for key, value in table.items() if key not in left}, file)


def _parse(source: SettingSource) -> dict[str, Any]:
    parsed: dict[str, Any] = {}
    for key, value in source.values.items():
        if value is None or key in _CHECK_KEYS:
            continue
        option = OPTIONS[key]
        try:
            if option.kind == "switch":
                if not isinstance(value, bool):
                    raise UsageError(f"{key} must be true or false, not {value!r}")
                parsed[key] = value
            else:
                texts = (_rebased(key, text, source.file) for text in _texts(key, value))
                items = list(map(option.parse, texts))
                parsed[key] = items[0] if option.kind == "value" else tuple(items)
        except UsageError as error:
            raise UsageError(f"{source.file}: {error}") if source.file else error from None
    return parsed


def _texts(key: str, value: object) -> Sequence[str]:
    """TOML's values as flags would give them."""
    option, items = OPTIONS[key], [value]
    if isinstance(value, dict) and option.parse in (_skip_rule, _waiver):
        items = [f"{glob}: {why if isinstance(why, str) else ''}" for glob, why in value.items()]
    elif isinstance(value, list | tuple) and option.kind != "value":
        items = list(value)
    for item in items:
        is_number = type(item) in (int, float) and option.parse in _NUMERIC_PARSERS
        if not (is_number or isinstance(item, str)):
            raise UsageError(f"{key} cannot be {item!r}")
    return list(map(str, items))


def _rebased(key: str, text: str, file: Path | None) -> str:
    """A relative path in a file starts from that file's folder."""
    is_path = OPTIONS[key].parse is _path or (key in ("load", "using") and is_python_file(text))
    if file and is_path and text and not Path(text).is_absolute():
        return os.path.relpath(file.parent / text)
    return text
