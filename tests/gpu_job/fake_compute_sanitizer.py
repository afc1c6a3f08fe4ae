"""Prints what compute-sanitizer is documented to print. It checks nothing: names give verdicts.

FAKE names a way to misbehave. With `launch`, it runs the program, as the real tool would.
"""

import os
import subprocess
import sys

_, _, tool, *program = sys.argv
kernel, manner = program[-1], os.environ.get("FAKE", "")
is_faulty = not kernel.endswith("_mended") and manner != f"miss {kernel}"


def say(*lines):
    print(*(f"========= {line}" for line in lines), sep="\n", flush=True)


say("COMPUTE-SANITIZER")
if manner == "refuse":
    say("Error: Device not supported. Please refer to the documentation", "ERROR SUMMARY: 1 error")
    sys.exit(1)
if manner == "launch" and kernel == "read_after_write_mended":
    subprocess.run(program, check=True)
elif manner != "run nothing":
    print("the kernel has finished")

if tool == "racecheck" and is_faulty:
    level, errors = ("Warning", 0) if kernel == "warp_in_lockstep" else ("Error", 1)
    say(
        f"{level}: Race reported between Write access at {kernel}+0xb0 in kernels.cu:8",
        f"    and Read access at {kernel}+0xc0 in kernels.cu:10 [256 hazards]",
        f"RACECHECK SUMMARY: 1 hazard displayed ({errors} errors, {1 - errors} warnings)",
    )
elif tool == "racecheck":
    say("RACECHECK SUMMARY: 0 hazards displayed (0 errors, 0 warnings)")
elif is_faulty:
    say("Barrier error detected. Invalid arguments", f"    at {kernel}+0xf0")
    say("ERROR SUMMARY: 1 error")
else:
    say("ERROR SUMMARY: 0 errors")
