"""Runs NVRTC in a process of its own, for a text that may make it hang, crash or fill memory."""

import marshal
import resource
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path
from signal import SIGKILL, SIGXCPU, strsignal

from gpuops.compiler.nvrtc import NvrtcError, NvrtcOutput, run_nvrtc
from gpuops.errors import DeviceError

_CHILD = f"import sys; sys.path.append(sys.argv[1]); from {__name__} import serve; serve()"


class OverLimit(Exception):
    """NVRTC ran out of its CPU time or its memory."""


def run_confined(
    library: Path, text: str, options: Sequence[str], seconds: int, memory: int
) -> NvrtcOutput:
    command = [sys.executable, "-I", "-S", "-c", _CHILD, str(Path(__file__).parents[2])]
    request = marshal.dumps((str(library), text, tuple(options), seconds, memory))
    child = subprocess.run(command, input=request, capture_output=True, check=False)
    # ptxas writes to the log, except when an allocation fails.
    if -child.returncode in (SIGKILL, SIGXCPU) or b"ptxas" in child.stderr:
        raise OverLimit
    if child.returncode < 0:
        raise NvrtcError(f"NVIDIA's compiler crashed: {strsignal(-child.returncode)}")
    if child.returncode:
        raise DeviceError(child.stderr.decode(errors="replace").strip().rpartition("\n")[2])
    answer = marshal.loads(child.stdout)
    if isinstance(answer, str):
        raise NvrtcError(answer)
    return NvrtcOutput(*answer)


def serve() -> None:
    library, text, options, seconds, memory = marshal.load(sys.stdin.buffer)
    limits = {resource.RLIMIT_CPU: seconds, resource.RLIMIT_AS: memory, resource.RLIMIT_CORE: 0}
    for kind, wanted in limits.items():
        _, hard = resource.getrlimit(kind)
        limit = wanted if hard == resource.RLIM_INFINITY else min(wanted, hard)
        resource.setrlimit(kind, (limit, limit))
    try:
        output = run_nvrtc(Path(library), text, "module.cu", options, (), {})
        marshal.dump(tuple(output), sys.stdout.buffer)
    except NvrtcError as error:
        marshal.dump(error.log, sys.stdout.buffer)
    except DeviceError as error:
        sys.exit(str(error))
