"""Runs `python -m MODULE` in a fork of a process that has already imported the heavy libraries.

Each line of standard input asks for one run, and is answered with its pid and then its status.
The command line, the plugin and the jobs are not among them, so a run still starts those afresh.
"""

import gc
import importlib
import json
import os
import runpy
import sys

PRELOADED = ("pytest", "execnet", "typer", "rich.table", "scipy.special", "gpuops.catalog")


def serve():
    """Returns only in a child, with what it is to run."""
    while line := sys.stdin.readline():
        if not (child := os.fork()):
            return json.loads(line)
        os.write(1, b"%d\n" % child)
        os.write(1, b"%d\n" % os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]))
    sys.exit()


def become(module, arguments, folder, environment, streams):
    for number, path in enumerate(streams):
        os.dup2(descriptor := os.open(path, os.O_WRONLY if number else os.O_RDONLY), number)
        os.close(descriptor)
    os.chdir(folder)
    os.environ.clear()
    os.environ.update(environment)
    sys.path[0], sys.argv = folder, [module, *arguments]
    runpy.run_module(module, run_name="__main__", alter_sys=True)


if __name__ == "__main__":
    for name in PRELOADED:
        importlib.import_module(name)
    gc.freeze()
    become(**serve())
