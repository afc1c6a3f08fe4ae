"""Finding the file that a kernel's text came from."""

import sys
from types import ModuleType

import pytest

from gpuops.compiler.users_files import find_embedded

TEXT = ["__global__ void odd(int* y) {", "  int odd_n = 16;", "  y[odd_n] = 1;", "  y[0]--;", "}"]
FILLED_IN = [TEXT[0] + "{", "  int odd_n = {N};", *TEXT[2:]]


@pytest.mark.parametrize(
    ("file", "lines", "found"),
    [
        ("mine.py", ["SOURCE = '''", *TEXT, "'''"], 4),
        ("mine.py", ["SOURCE = f'''", "", *FILLED_IN], 5),
        ("mine.py", [TEXT[2], TEXT[3], "", *TEXT], 6),
        ("kernels/odd.cu", TEXT, 3),
        ("mine.py", TEXT[2:], None),
        ("site-packages/odd.py", TEXT, None),
    ],
)
def test_a_text_is_found_where_most_of_its_lines_agree(tmp_path, monkeypatch, file, lines, found):
    (tmp_path / "mine.py").touch()
    (path := tmp_path / file).parent.mkdir(exist_ok=True)
    path.write_bytes("\r\n".join(lines).encode("utf-16" if file.endswith(".cu") else "utf-8-sig"))
    for own in {"mine.py", file} - {"kernels/odd.cu"}:
        monkeypatch.setitem(sys.modules, own, module := ModuleType(own))
        module.__file__ = str(tmp_path / own)
    assert find_embedded(TEXT, 3) == (found and (str(path), found))
