"""A release's recorded tables: a name, a tab and a value on each line."""

import lzma
from pathlib import Path

HERE = Path(__file__).parent
RELEASES = sorted(each.parent for each in HERE.glob("*/interface.tsv"))


def read_table(path):
    lines = path.read_text().splitlines()
    return dict(line.split("\t") for line in lines if not line.startswith("#"))


def read_ids(path):
    """By operator, from a compressed file with a case id on each line."""
    by_operator = {}
    for case_id in lzma.decompress(path.read_bytes()).decode().splitlines():
        by_operator.setdefault(case_id.partition("/")[0], []).append(case_id)
    return by_operator


def write_ids(path, ids):
    path.write_bytes(lzma.compress("".join(f"{case_id}\n" for case_id in sorted(ids)).encode()))


def write_table(path, heading, table):
    lines = [f"# {heading}", *(f"{name}\t{value}" for name, value in table.items())]
    path.write_text("\n".join(lines) + "\n")
