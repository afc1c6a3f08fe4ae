import json
import resource
import subprocess
import sys

import pytest

from tests.processes import run_command


@pytest.fixture(autouse=True)
def _on_the_cpu(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("GPUOPS_DEVICE", "cpu")
    monkeypatch.delenv("PYTEST_XDIST_WORKER", raising=False)


@pytest.fixture
def command(tmp_path):
    """Runs `gpuops`, or another module, under `ulimit`s such as RLIMIT_AS=size."""

    def run(*arguments, module="gpuops", **limits):
        def limit():
            for name, size in limits.items():
                resource.setrlimit(getattr(resource, name), (size, size))

        words = [sys.executable, "-m", module, *map(str, arguments)]
        if limits:
            result = subprocess.run(
                words, capture_output=True, text=True, preexec_fn=limit, timeout=600
            )
        else:
            result = run_command(words)
        print(result.stdout, result.stderr)
        report = tmp_path / "run.json"
        result.report = report.is_file() and json.loads(report.read_text() or "null")
        return result

    return run
