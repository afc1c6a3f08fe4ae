"""Imports go one way, and cost nothing until used."""

import ast

import gpuops
from tests.conftest import ROOT

LAYERS = [
    {"__init__", "__main__", "cli", "pytest_plugin", "suite"},
    {"reporting", "bench"},
    {"checker"},
    {"validation"},
    {"harness"},
    {"ops"},
    {"catalog"},
    {"core"},
    {"numerics"},
    {"devices"},
    {"emulator"},
    {"compiler"},
    {"documents"},
    {"files"},
    {"errors", "ambient"},
]
DEPTH = {part: depth for depth, layer in enumerate(LAYERS) for part in layer}


def imports():
    for path in sorted((ROOT / "gpuops").rglob("*.py")):
        name = path.relative_to(ROOT / "gpuops").with_suffix("")
        for node in ast.walk(ast.parse(path.read_text())):
            if isinstance(node, ast.Import):
                yield from ((name, alias.name.split(".")) for alias in node.names)
            elif isinstance(node, ast.ImportFrom):
                yield from ((name, [*node.module.split("."), alias.name]) for alias in node.names)


def test_each_part_imports_only_from_below():
    upward = [
        (str(name), ".".join(target))
        for name, target in imports()
        if target[0] == "gpuops" and DEPTH.get(target[1], 0) < DEPTH[name.parts[0]]
    ]
    assert not upward


def test_only_the_cuda_device_and_the_benchmarks_peers_import_cupy_or_pytorch():
    importers = {str(name) for name, target in imports() if target[0] in ("cupy", "torch")}
    assert importers == {"devices/cuda", "bench/peers/gpu", "bench/peers/pytorch"}


def test_every_public_name_resolves():
    assert all(getattr(gpuops, name) for name in gpuops.__all__)


def test_importing_the_package_the_plugin_or_the_command_loads_nothing_heavy(python):
    script = """import sys, gpuops, gpuops.pytest_plugin, gpuops.cli
print(sorted({"numpy", "cupy", "llvmlite"} & set(sys.modules)))"""
    assert python("-c", script).stdout == "[]\n"
