import os
import subprocess
import sys
import tarfile
from pathlib import Path
from typing import NamedTuple

from tests.conftest import ROOT

SCRIPT = ROOT / ".ci" / "gpu"
FILES = ["log.txt", "results.tar.gz", "summary.txt"]


class Results(NamedTuple):
    folder: Path
    status: int
    stdout: str
    stderr: str

    @property
    def summary(self):
        return (self.folder / "summary.txt").read_text()

    @property
    def log(self):
        return (self.folder / "log.txt").read_text()

    @property
    def verdicts(self):
        """By step, and without its time."""
        lines = (line.partition(": ") for line in self.summary.splitlines() if line[0].isalpha())
        return {step: verdict.partition(" after ")[0] for step, _, verdict in lines if verdict}

    @property
    def packed(self):
        with tarfile.open(self.folder / "results.tar.gz") as archive:
            files = (member for member in archive if member.isfile())
            return {os.path.normpath(e.name): archive.extractfile(e).read() for e in files}


def run_job(folder, *steps, **variables):
    ran = subprocess.run(
        [SCRIPT, folder, *steps],
        env=os.environ | variables,
        capture_output=True,
        text=True,
        timeout=600,
    )
    print(ran.stdout[-5000:], ran.stderr)
    return Results(folder, ran.returncode, ran.stdout, ran.stderr)


def install_program(path, script):
    """A copy of a script of this folder, which runs by its own name."""
    path.write_text(f"#!{sys.executable}\n{Path(__file__).with_name(script).read_text()}")
    path.chmod(0o755)
    return str(path)


def install_fake_compute_sanitizer(folder, monkeypatch):
    install_program(folder / "compute-sanitizer", "fake_compute_sanitizer.py")
    monkeypatch.setenv("PATH", str(folder), prepend=os.pathsep)
