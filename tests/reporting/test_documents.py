"""The one way to write a file, and the one way to read versioned JSON."""

import json
import math
import os
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

import pytest

from gpuops import documents
from gpuops.documents import Format
from gpuops.errors import UsageError
from gpuops.files import check_writable, save_file

FORMAT = Format("sample", 2)


@dataclass
class Item:
    name: str
    size: float | None = None
    kind: Literal["a", "b"] = "a"


@dataclass
class Sample:
    items: list[Item]
    counts: dict[str, int] = field(default_factory=dict)
    pair: tuple[int, int] | None = None


def document(**fields):
    return json.dumps(FORMAT.header | {"items": []} | fields)


def test_a_round_trip_is_exact_and_the_json_is_strict(tmp_path):
    items = [Item("\0\ud800é", math.inf), Item("inf", -math.inf, "b"), Item("", 0.1), Item("none")]
    sample, path = Sample(items, {"a b": 2**70}, (1, 2)), tmp_path / "new" / "sample.json"
    FORMAT.write(path, sample)
    json.loads(path.read_text("ascii"), parse_constant=pytest.fail)
    assert FORMAT.read(path, Sample) == sample
    FORMAT.write(path, Sample([Item("", math.nan)]))
    assert math.isnan(FORMAT.read(path, Sample).items[0].size)


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "utf-32"])
def test_older_versions_unknown_keys_and_other_encodings_are_read(tmp_path, encoding):
    path = tmp_path / "sample.json"
    path.write_text(document(version=1, later=[1], items=[{"name": "x", "size": 2}]), encoding)
    assert FORMAT.read(path, Sample) == Sample([Item("x", 2.0)])


REFUSED = {
    "it is empty": "",
    "it is not JSON (Unterminated string starting at line 1, column 2)": '{"form',
    "it is not JSON text": "\xff\xfa\xfb",
    "it is nested too deeply": "[" * 200_000,
    "it is not a sample file": "[]",
    'its format is "other\\n", not sample': document(format="other\n"),
    "its format is version 3; upgrade gpuops": document(version=3, items=None),
    "its version is true, which is no version": document(version=True),
    "items must be a list, not an object": document(items={}),
    "items[1].name is missing": document(items=[{"name": ""}, {}]),
    'items[0].size must be a number, not "1"': document(items=[{"name": "", "size": "1"}]),
    "items[0].kind must be one of a, b, not a list": document(items=[{"name": "", "kind": []}]),
    'counts["a b"] must be a whole number, not true': document(counts={"a b": True}),
    "pair must have 2 items, not 1": document(pair=[1]),
}


@pytest.mark.parametrize("reason", REFUSED)
def test_a_bad_document_is_refused_in_one_line(tmp_path, reason):
    path = tmp_path / "sample.json"
    path.write_text(REFUSED[reason], "latin-1")
    with pytest.raises(UsageError) as raised:
        FORMAT.read(path, Sample)
    assert str(raised.value) == f"cannot read {path}: {reason}"


def test_a_huge_or_endless_file_is_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(documents, "MAX_BYTES", 1 << 20)
    (tmp_path / "huge").write_bytes(bytes(2 << 20))
    for path in (tmp_path / "huge", "/dev/zero"):
        with pytest.raises(UsageError, match="larger than 1 MB"):
            FORMAT.read(path, Sample)


def test_a_failed_write_leaves_the_old_file_and_nothing_else(tmp_path, monkeypatch):
    def fill_the_disk(path, data):
        path.write_text("half")
        raise OSError(28, "No space left on device")

    path = tmp_path / "file"
    save_file(path, b"old")
    monkeypatch.setattr(Path, "write_bytes", fill_the_disk)
    with pytest.raises(UsageError, match=r"cannot write .*file: No space left"):
        save_file(path, b"new")
    assert {each.name: each.read_text() for each in tmp_path.iterdir()} == {"file": "old"}


def test_a_link_is_written_through_and_only_regular_files_are_replaced(tmp_path):
    file, link, pipe = (tmp_path / each for each in ("file", "link", "pipe"))
    link.symlink_to(file)
    os.mkfifo(pipe)
    save_file(link, b"new")
    assert link.is_symlink()
    assert file.read_text() == "new"
    check_writable([None, link, tmp_path / "a" / "b" / "c"])
    for paths, reason in [
        ([pipe], "not a regular file"),
        ([tmp_path], "not a regular file"),
        ([file / "inside"], "not a writable folder"),
        ([tmp_path / ("x" * 300)], "too long"),
        ([file, link], "twice"),
    ]:
        with pytest.raises(UsageError, match=reason):
            check_writable(paths)
