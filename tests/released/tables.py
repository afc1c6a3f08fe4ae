"""A release's recorded tables: a name, a tab and a value on each line."""

from pathlib import Path

HERE = Path(__file__).parent
RELEASES = sorted(each.parent for each in HERE.glob("*/interface.tsv"))


def read_table(path):
    lines = path.read_text().splitlines()
    return dict(line.split("\t") for line in lines if not line.startswith("#"))


def write_table(path, heading, table):
    lines = [f"# {heading}", *(f"{name}\t{value}" for name, value in table.items())]
    path.write_text("\n".join(lines) + "\n")
