"""Holds the quick tier to every line of the built-in kernels, but for those in gaps.toml.

    gpuops validate --coverage quick.info && python -m tests.line_coverage.built_ins quick.info

With `--partial` the run was of some operators, and only its unreached lines are listed.
"""

import argparse
import sys
import tomllib
from pathlib import Path

from tests.line_coverage.tracefile import records_of

PACKAGE = Path(__file__).resolve().parents[2] / "gpuops"
GAPS = tomllib.loads(Path(__file__).with_name("gaps.toml").read_text())
WHOLE_FILE = "*"


def kernel_files():
    folders = PACKAGE / "catalog", PACKAGE / "engines"
    return {str(path.relative_to(PACKAGE)) for at in folders for path in at.rglob("*.cu*")}


def problems(tracefile, gaps, files, is_partial=False):
    unreached = {(file, WHOLE_FILE): file for file in files if not is_partial}
    for record in records_of(tracefile):
        file = str(record.path).removeprefix(f"{PACKAGE}/")
        unreached.pop((file, WHOLE_FILE), None)
        for line in (line for line, count in record.lines.items() if not count):
            unreached[file, record.source[line]] = f"{file}:{line}: {record.source[line]}"
    excused = {(file, text) for file, lines in gaps.items() for text in lines}
    stale = () if is_partial else sorted(excused - unreached.keys())
    return [
        *(f"no case reaches {place}" for key, place in unreached.items() if key not in excused),
        *(f"no longer a gap: {file}: {text}" for file, text in stale),
    ]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tracefile")
    parser.add_argument("--partial", action="store_true")
    flags = parser.parse_args()
    if found := problems(flags.tracefile, GAPS, kernel_files(), flags.partial):
        sys.exit("\n".join([*found, "Add a case, or mend tests/line_coverage/gaps.toml."]))
    print(f"Every line is reached, or is one of {sum(map(len, GAPS.values()))} stated gaps.")
