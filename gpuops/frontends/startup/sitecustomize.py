"""Python imports this as it starts, since a session puts this folder on PYTHONPATH."""

import importlib
import json
import os
import sys
from pathlib import Path


def _start() -> None:
    folder = Path(__file__).parent
    sys.path[:] = [entry for entry in sys.path if entry != str(folder)]
    # Another environment may lack what gpuops needs.
    if json.loads(os.environ.get("GPUOPS_SESSION", "{}")).get("prefix") == sys.prefix:
        sys.path.insert(0, str(folder.parents[2]))
        importlib.import_module("gpuops")
        del sys.path[0]
        importlib.import_module("gpuops.frontends.processes").join_session()

    this = sys.modules.pop(__name__)
    try:
        importlib.import_module(__name__)  # the one that this hides
    except ModuleNotFoundError as error:
        sys.modules[__name__] = this
        if error.name != __name__:
            raise


if __name__ == "sitecustomize":
    _start()
