"""The public interface of this tree, as a table of names and what each one is."""

import inspect
import re
import subprocess
import sys
import tomllib
from importlib import import_module
from importlib.metadata import EntryPoint

import numpy as np
import pytest
import typer.main

import gpuops
from tests.conftest import ROOT
from tests.released import internals

PLUGIN = "gpuops.pytest_plugin"


def describe_interface(request):
    return dict(
        [*_names(), *_instances(), *_fixtures(request), *_commands(), *_options(), *_packaging()]
    )


class _Verbatim(str):
    __repr__ = str.__str__


def _default(value):
    if value is inspect.Parameter.empty:
        return value
    text = repr(value.name if isinstance(value, np.dtype) else value)
    return _Verbatim("..." if text.startswith("<") else text)  # a sentinel


def _describe(value):
    if not callable(value):
        return "a value"
    parameters = [
        each.replace(annotation=each.empty, default=_default(each.default))
        for each in inspect.signature(value).parameters.values()
    ]
    return str(inspect.Signature(parameters))


def _members(label, instance, inherited=object):
    for name in dir(instance):
        if not name.startswith("_") and not hasattr(inherited, name):
            # Some properties raise, and an attribute may hold a function of the user's.
            is_method = inspect.isroutine(getattr(type(instance), name, None))
            yield f"{label}.{name}", _describe(getattr(instance, name)) if is_method else "a value"


def _names():
    for name in gpuops.__all__:
        value = getattr(gpuops, name)
        if isinstance(value, type):
            for base in value.__mro__[1:-1]:
                yield f"gpuops.{name} is {base.__name__}", "a base class"
        is_plain_error = isinstance(value, type) and not inspect.isfunction(value.__init__)
        yield f"gpuops.{name}", "(*args)" if is_plain_error else _describe(value)
    for name in gpuops.operators():
        yield f"gpuops.ops.{name}", _describe(getattr(gpuops.ops, name))
    yield "gpuops.core.walk.force", _describe(import_module("gpuops.core.walk").force)


def _instances():
    op, tensor = gpuops.create("exp"), gpuops.Tensor(1, "float32", device="cpu")
    kernel = gpuops.Kernel("__global__ void k() {}", "k")
    report = gpuops.check(lambda x, out: None, np.negative, shapes=[[(1,)]], device="cpu")
    declaration = {
        "inputs": ["x"],
        "dtypes": ["float32"],
        "reference": np.negative,
        "tolerance": gpuops.Tolerance(),
    }
    constructed = [
        gpuops.Attr(int),
        gpuops.Elementwise("mine", "-x", **declaration),
        gpuops.InferenceCase(["float32:1"], gives=["float32:1"]),
        gpuops.Input("x"),
        gpuops.Joint("mine", print),
        gpuops.NoGradient("it is flat"),
        gpuops.Operator("mine", print, print, **declaration),
        gpuops.Setup(),
        gpuops.Tolerance(),
        gpuops.normal(),
        kernel,
        tensor,
        tensor.spec,
    ]
    returned = {
        "op": op,
        "plan": op.configure(tensor),
        "report": report,
        "finding": report.failures[0],
    }
    for label, each in ({type(each).__name__: each for each in constructed} | returned).items():
        yield from _members(label, each)
        if callable(each):
            yield f"{label}()", _describe(each)
    yield from _members("KernelFault", gpuops.KernelFault(), Exception)


def _fixtures(request):
    fixture_type = type(pytest.fixture(lambda: None))
    for name, each in vars(import_module(PLUGIN)).items():
        if isinstance(each, fixture_type) and not name.startswith("_"):
            yield f"fixture {name}", _describe(request.getfixturevalue(name))
    yield from _members("guarded tensor", request.getfixturevalue("make_tensor")(1, "float32"))


def _commands():
    group = typer.main.get_command(internals.app)
    for label, command in [
        ("gpuops", group),
        *((f"gpuops {n}", c) for n, c in group.commands.items()),
    ]:
        yield label, "a command"
        arguments = [each for each in command.params if each.param_type_name == "argument"]
        for each in command.params:
            is_switch = getattr(each, "is_flag", False)
            kind = "a switch" if is_switch else "a value"
            kind = "values" if each.multiple or each.nargs < 0 else kind
            value = f"{kind}, " + ("required" if each.required else f"default {each.default!r}")
            if each in arguments:
                yield f"{label}: argument {arguments.index(each) + 1}", value
            else:
                yield from ((f"{label}: {flag}", value) for flag in each.opts + each.secondary_opts)


def _options():
    command = [sys.executable, "-m", "pytest", "--disable-plugin-autoload", "-p", PLUGIN, "--help"]
    text = subprocess.run(command, cwd=ROOT, capture_output=True, text=True, check=True).stdout
    for flag, has_value in re.findall(r"^  (--gpuops-[\w-]+)([= ][A-Z]{2})?", text, re.MULTILINE):
        yield f"pytest option {flag}", "a value" if has_value else "a switch"
    for key, kind in re.findall(r"^  (gpuops_\w+) \((\w+)\)", text, re.MULTILINE):
        yield f"pytest ini key {key}", kind


def _packaging():
    """Where an entry point leads may change, as long as it loads."""
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    for group, entries in (
        {"console_scripts": project["scripts"]} | project["entry-points"]
    ).items():
        for name, target in entries.items():
            loaded = EntryPoint(name, target, group).load()
            yield f"entry point {group} {name}", "a function" if callable(loaded) else "a module"
    yield f"entry point group {internals.ENTRY_POINTS}", "read for operators"
    for extra in project["optional-dependencies"]:
        yield f"extra {extra}", "an extra"
