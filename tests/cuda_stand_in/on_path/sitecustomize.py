"""Installs the stand-in as Python starts. CuPy loads only when the process asks for it."""

import sys
from importlib.machinery import PathFinder
from pathlib import Path

sys.path.append(str(Path(__file__).parents[3]))

from tests.cuda_stand_in import driver


class PatchOnImport:
    def find_spec(self, name, path, target=None):
        if name != "cupy":
            return None
        spec = PathFinder.find_spec(name, path)
        execute = spec.loader.exec_module

        def execute_and_patch(module):
            execute(module)
            from tests.cuda_stand_in.patches import patch_cupy

            patch_cupy(module)

        spec.loader.exec_module = execute_and_patch
        return spec


driver.install(["GPU-stand-in"])
sys.meta_path.insert(0, PatchOnImport())
