"""Imports go one way, and cost nothing until used."""

import ast
from collections import defaultdict
from graphlib import TopologicalSorter

import pytest

import gpuops
from tests.conftest import ROOT

# Each imports only from those after it.
PARTS = {
    "gpuops": "__main__ cli suite pytest_plugin jobs bench reporting checker signatures validation "
    "frontends harness ops catalog opdef engines core devices emulator compiler numerics "
    "documents files ambient errors",
    "gpuops.emulator": "module line_coverage counting faults hints launch cores dispatch "
    "block_context instructions codegen tensor_cores async_units runtime sanitizer native options "
    "schedules monitor targets ptx",
}
TREES = {
    ".".join(path.relative_to(ROOT).with_suffix("").parts).removesuffix(".__init__"): ast.parse(
        path.read_text()
    )
    for path in sorted((ROOT / "gpuops").rglob("*.py"))
}


def imported_by(module):
    """Late imports and those for type checking too."""
    for node in ast.walk(TREES[module]):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            names = (f"{node.module}.{alias.name}" for alias in node.names)
            yield from (name if name in TREES else node.module for name in names)


IMPORTS = {module: set(imported_by(module)) for module in TREES}


def importers_of(*packages):
    return {
        module.removeprefix("gpuops.")
        for module, targets in IMPORTS.items()
        if any(target.partition(".")[0] in packages for target in targets)
    }


@pytest.mark.parametrize("package", PARTS)
def test_each_part_has_a_row_and_imports_only_from_below(package):
    def part(module):
        is_inside = module.startswith(f"{package}.")
        return module.removeprefix(f"{package}.").partition(".")[0] if is_inside else None

    rows = PARTS[package].split()
    assert set(map(part, TREES)) - {None} == set(rows)
    upward = [
        (module, target)
        for module in filter(part, TREES)
        for target in filter(part, IMPORTS[module])
        if rows.index(part(target)) < rows.index(part(module))
    ]
    assert not upward


def test_no_modules_import_one_another_in_a_circle():
    # The package's own names are loaded lazily, and modules take only its version.
    graph = {module: targets - {"gpuops"} for module, targets in IMPORTS.items()}
    assert set(TopologicalSorter(graph).static_order()) >= set(TREES)


def test_only_the_cuda_device_the_peers_and_the_front_ends_import_cupy_pytorch_or_triton():
    importers = importers_of("cupy", "torch", "triton")
    importers -= {name for name in importers if name.startswith("frontends.")}
    assert importers == {"devices.cuda", "bench.peers.gpu", "bench.peers.pytorch"}


def test_only_the_suite_and_the_plugin_import_pytest():
    assert {name.partition(".")[0] for name in importers_of("pytest")} == {"suite", "pytest_plugin"}


def test_a_types_name_has_one_meaning():
    homes = defaultdict(list)
    for module, tree in TREES.items():
        for node in tree.body:
            if isinstance(node, ast.ClassDef):
                homes[node.name].append(module)
            elif isinstance(node, ast.Assign) and "TypeVar" not in ast.unparse(node.value):
                name = getattr(node.targets[0], "id", "").lstrip("_")
                homes[name] += [module] * (name[:1].isupper() and not name.isupper())
    assert not {name: modules for name, modules in homes.items() if len(modules) > 1}


def test_every_public_name_resolves():
    assert all(getattr(gpuops, name) for name in gpuops.__all__)


def test_importing_the_package_the_plugin_or_the_command_loads_nothing_heavy(python):
    script = """import sys, gpuops, gpuops.pytest_plugin, gpuops.cli
print(sorted({"numpy", "cupy", "llvmlite", "torch", "triton"} & set(sys.modules)))"""
    assert python("-c", script).stdout == "[]\n"
