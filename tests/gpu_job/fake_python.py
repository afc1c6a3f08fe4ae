"""Takes the interpreter's place in `.ci/gpu`. A variable named after a step says how it behaves."""

import os
import signal
import subprocess
import sys
import tarfile
import time
from pathlib import Path

words = sys.argv[1:]
folder = Path(os.environ["RESULTS"])
step = (folder / "log.txt").read_text().rpartition("== ")[2].strip()
behaviour = os.environ.get(step.replace("-", "_"), "exit 0")
files = [Path(word.rpartition("=")[2]) for word in words if word.endswith(".json")]


def save(data):
    for file in files:
        file.write_bytes(data)


def save_slowly(*_):
    time.sleep(0.5)
    save(b"saved on the way out")
    sys.exit(130)


signal.signal(signal.SIGINT, save_slowly if behaviour == "hang" else signal.SIG_IGN)
if (folder / "results.tar.gz").exists():
    with tarfile.open(folder / "results.tar.gz") as archive:
        print(f"before {step}, the archive had", sum(each.isfile() for each in archive))
print(f"{step} got", words)
save(os.urandom(17 << 20) if behaviour == "bloat" else b"saved early")
if behaviour == "flood":
    print("spam\n" * (4 << 20))
if behaviour in ("hang", "hang deaf"):
    worker = subprocess.Popen(["sleep", "600"])
    (folder.parent / "worker").write_text(str(worker.pid))
    time.sleep(600)
print(f"the last line of {step}\n")
sys.exit(int(behaviour.removeprefix("exit ")) if behaviour.startswith("exit") else 0)
