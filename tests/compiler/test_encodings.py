"""Sources in legacy encodings, where the byte of a backslash can be half a character."""

import numpy as np
import pytest

import gpuops
from tests.helpers import on_device

# The line after the comment doubles the result, unless the comment goes on over it.
KERNEL = "__global__ void k(float* x) {{\n    *x = 1; // {}\n    *x *= 2;\n    *x += x[1];\n}}\n"
LONG = "each thread takes one element of the row, " * 80


@pytest.fixture(params=["main", "header", "pre-included", "beside a macro"])
def load(request, tmp_path):
    def load(data):
        (tmp_path / "k.cu").write_bytes(data)
        text, options = {
            "main": (None, []),
            "header": ('#include "k.cu"\n', []),
            "beside a macro": ('#define H <cmath>\n#include H\n#include "k.cu"\n', []),
            "pre-included": ("", [f"-I{tmp_path}", "--pre-include=k.cu"]),
        }[request.param]
        if text is None:
            return gpuops.Kernel.from_file(tmp_path / "k.cu")
        (tmp_path / "main.cu").write_text(text)
        return gpuops.Kernel.from_file(tmp_path / "main.cu", None, options)

    return load


def result(kernel, size=2):
    x = on_device(np.zeros(size, np.float32), "cpu")
    kernel((1,), (1,), (x,))
    return x.get()[0]


@pytest.mark.parametrize(
    ("encoding", "comment"),
    [
        ("shift_jis", "表"),
        ("shift_jis", "index表"),
        ("shift_jis", "スレッド数は変更可能"),
        ("shift_jis", f"{LONG} 性能"),
        ("gbk", "誠"),
        ("gbk", "每个线程处理一个元素 運"),
        ("big5", "成功"),
    ],
    ids=lambda each: each[-9:],
)
@pytest.mark.parametrize("newline", ["\n", "\r\n"], ids=["lf", "crlf"])
def test_half_a_character_continues_no_line(load, encoding, comment, newline):
    assert comment.encode(encoding).endswith(b"\\")
    kernel = load(KERNEL.format(comment).replace("\n", newline).encode(encoding))
    assert result(kernel) == 2
    with pytest.raises(gpuops.KernelFault, match=r"at k.cu:4: \*x \+= x\[1\];"):
        result(kernel, size=1)


@pytest.mark.parametrize(
    ("encoding", "comment"),
    [
        ("utf-8", "表"),
        ("utf-8", "σ計算成功⚠é"),
        ("utf-8-sig", "é"),
        ("utf-16", "表"),
        ("utf-32", "表"),
        ("shift_jis", "表"),
        ("shift_jis", "計算する"),
        ("gbk", "计算结果"),
        ("latin-1", "Größe "),
        ("latin-1", "déjà vu, café"),
    ],
)
def test_a_real_backslash_continues_the_line(load, encoding, comment):
    assert result(load(KERNEL.format(comment + "\\").encode(encoding))) == 1


@pytest.mark.parametrize(("encoding", "comment"), [("gbk", "誠"), ("latin-1", "café\\")])
def test_a_guess_that_decides_the_code_is_told(load, caplog, encoding, comment):
    load(KERNEL.format(comment).encode(encoding))
    (message,) = caplog.messages
    assert "k.cu is read as " in message
    assert "line 3 would hold other code. Save the file as UTF-8" in message


@pytest.mark.parametrize(
    "data",
    [
        KERNEL.format("Größe der Blöcke").encode("latin-1"),
        KERNEL.format("“quoted”, 5 €").encode("cp1252"),
        KERNEL.format("各行の和を計算する").encode("shift_jis"),
        KERNEL.format("сумма").encode("cp1251"),
        KERNEL.format("coding: latin-1, ∑ x² ≤ ε").encode(),
        b"\xef\xbb\xbf" + KERNEL.format("déjà").encode("latin-1"),
    ],
    ids=["latin-1", "cp1252", "shift_jis", "cp1251", "utf-8", "mixed"],
)
def test_a_guess_about_comments_alone_is_not_told(load, caplog, data):
    assert result(load(data)) == 2
    assert not caplog.messages


@pytest.mark.parametrize("comment", ["√誠=température", "résumé\\ é", "┌──┬──┐ ░▓", "ü"])
def test_utf_8_is_never_taken_for_another_encoding(load, comment):
    with pytest.raises(gpuops.KernelFault) as caught:
        result(load(f"__global__ void k(float* x) {{ x[1] = 1; }} // {comment}".encode()), size=1)
    assert f"}} // {comment}" in str(caught.value)


@pytest.mark.parametrize("data", [b"", b"\n", b"\r\n", b"//\n", b"\xef\xbb\xbf\n", b"\xff\xfe\n\0"])
def test_a_header_of_a_few_bytes_compiles(tmp_path, data):
    (tmp_path / "tiny.h").write_bytes(data)
    (tmp_path / "k.cu").write_text('#include "tiny.h"\n' + KERNEL.format(""))
    assert result(gpuops.Kernel.from_file(tmp_path / "k.cu")) == 2
