"""Reads lcov files by the text of their lines, so that tests need no line numbers."""

from collections import defaultdict
from pathlib import Path


class Record:
    def __init__(self, text):
        fields = defaultdict(list)
        for line in text.splitlines():
            key, _, values = line.partition(":")
            fields[key].append(values if key == "SF" else values.split(","))
        self.path = Path(*fields["SF"])
        self.source = ["", *(line.strip() for line in self.path.read_text().split("\n"))]
        self.lines = {int(line): int(count) for line, count in fields["DA"]}
        self.functions = {name: int(count) for count, name in fields["FNDA"]}
        self._branches = fields["BRDA"]

    def _number(self, fragment):
        if isinstance(fragment, int):
            return fragment
        (number,) = (number for number, line in enumerate(self.source) if fragment in line)
        return number

    def count(self, fragment):
        """None if the line is not listed."""
        return self.lines.get(self._number(fragment))

    def branches(self, fragment):
        counts = (row[-1] for row in self._branches if int(row[0]) == self._number(fragment))
        return [None if count == "-" else int(count) for count in counts]

    @property
    def unreached(self):
        return [self.source[line] for line, count in self.lines.items() if not count]


def records_of(path):
    *texts, rest = Path(path).read_text().split("end_of_record\n")
    assert not rest
    return list(map(Record, texts))


def read_lcov(path):
    return {record.path.name: record for record in records_of(path)}
