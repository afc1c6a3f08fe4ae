"""Runs a command in a process of its own. Imports would take most of the time of a short one."""

import atexit
import json
import os
import signal
import subprocess
import sys
import tempfile
import threading
from functools import cache
from pathlib import Path

ROOT = Path(__file__).parent.parent
TIME_LIMIT = 600

_FORKED = (["-m", "gpuops"], ["-m", "pytest", "--disable-plugin-autoload"])
_READ_AT_START = ("PYTHON", "LANG", "LC_", "LD_", "OMP_", "OPENBLAS_", "TMP")


def _read_at_start(environment):
    """A bare checkout's path is always there, or is added for the tests."""
    found = {name: text for name, text in environment.items() if name.startswith(_READ_AT_START)}
    return found | {"PYTHONPATH": {*found.get("PYTHONPATH", "").split(os.pathsep), "", str(ROOT)}}


_ENVIRONMENT = dict(os.environ)


@cache
def _server():
    path = os.pathsep.join(filter(None, [str(ROOT), _ENVIRONMENT.get("PYTHONPATH")]))
    server = subprocess.Popen(
        [sys.executable, "-m", "tests.fork_server"],
        cwd=ROOT,
        env=_ENVIRONMENT | {"PYTHONPATH": path},
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        text=True,
    )
    atexit.register(server.communicate)
    return server


def parent_of_commands():
    return _server().pid


def run_command(words, cwd=None, env=None):
    """Like `subprocess.run`, with its output captured as text."""
    words, environment = list(map(str, words)), dict(os.environ if env is None else env)
    is_forked = any(words[: len(start) + 1] == [sys.executable, *start] for start in _FORKED)
    is_alike = _read_at_start(environment) == _read_at_start(_ENVIRONMENT)
    if not (is_forked and is_alike) or Path(cwd or ".", "gpuops").exists():  # another copy of it
        return subprocess.run(
            words, cwd=cwd, env=env, capture_output=True, text=True, timeout=TIME_LIMIT
        )
    with tempfile.NamedTemporaryFile("r") as stdout, tempfile.NamedTemporaryFile("r") as stderr:
        request = {"module": words[2], "arguments": words[3:], "environment": environment}
        request |= {"folder": str(Path(cwd or ".").resolve())}
        request |= {"streams": [os.devnull, stdout.name, stderr.name]}
        print(json.dumps(request), file=(server := _server()).stdin, flush=True)
        child = int(server.stdout.readline())
        (limit := threading.Timer(TIME_LIMIT, os.kill, (child, signal.SIGKILL))).start()
        try:
            status = int(server.stdout.readline())
        finally:
            limit.cancel()
        return subprocess.CompletedProcess(words, status, stdout.read(), stderr.read())
