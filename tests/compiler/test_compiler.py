import os
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest

import gpuops
from gpuops.compiler import cache, program
from gpuops.compiler.includes import included_headers
from gpuops.compiler.program import Source, compile_source
from gpuops.compiler.toolchain import choose_toolchain, toolchain

STORE = 'extern "C" __global__ void k(int* out) { *out = VALUE; }'
PLAIN = Source(STORE, ("-DVALUE=12345",))


@pytest.fixture
def compiles(tmp_path, monkeypatch):
    """Gives an empty cache, and lists the compiles that get past it."""
    monkeypatch.setenv("GPUOPS_CACHE_DIR", str(tmp_path / "cache"))
    seen, real = [], program.run_nvrtc

    def counted(*arguments):
        seen.append(arguments)
        return real(*arguments)

    monkeypatch.setattr(program, "run_nvrtc", counted)
    return seen


def ptx(source):
    return compile_source(source, "compute_90").ptx


def test_ptx_and_cubin_come_from_the_wheels_with_no_gpu():
    real, virtual = compile_source(PLAIN, "sm_90"), compile_source(PLAIN, "compute_90")
    assert ".entry k(" in virtual.ptx
    assert virtual.cubin == b""
    assert real.cubin.startswith(b"\x7fELF")
    assert (
        "site-packages" in toolchain().library.parts or "dist-packages" in toolchain().library.parts
    )


def test_a_build_for_a_gpu_leaves_its_ptx_for_the_cpu_device(compiles, tmp_path, monkeypatch):
    text = "template <class T> __global__ void k(T* x) { x[0] = pow(x[1], x[2]) + x[3] * x[4]; }"
    source = Source(text, expressions=("k<double>",))
    compile_source(source, "sm_90")
    left = compile_source(source, "compute_90")
    assert len(compiles) == 1
    monkeypatch.setenv("GPUOPS_CACHE_DIR", str(tmp_path / "another"))
    assert compile_source(source, "compute_90") == left
    assert len(compiles) == 2


def test_the_cache_loses_its_oldest_entries_and_nothing_else(compiles, monkeypatch):
    monkeypatch.setattr(cache, "_MAX_SECTION_BYTES", 3500)
    folder, keys = cache.cache_folder() / "section", [digit * 64 for digit in "abcd0"]
    for age, key in enumerate(keys[:-1]):
        cache.cached("section", key, lambda: bytes(1000))
        os.utime(folder / key, (100 - age, 100 - age))
    (folder / "notes.txt").write_bytes(bytes(9000))
    os.utime(folder / "notes.txt", (1, 1))
    cache.cached("section", keys[-1], lambda: bytes(1000))
    assert {each.name for each in folder.iterdir()} == {*keys[:2], keys[-1], "notes.txt"}


def test_the_cubin_is_whole():
    cubin = compile_source(PLAIN, "sm_90").cubin

    def field(start, size):
        return int.from_bytes(cubin[start : start + size], "little")

    ends = field(32, 8) + field(54, 2) * field(56, 2), field(40, 8) + field(58, 2) * field(60, 2)
    assert len(cubin) == max(ends)  # of ELF's two tables of headers


def test_subnormals_are_kept_unless_asked():
    source = Source('extern "C" __global__ void k(float* x) { x[0] = x[1] * x[2]; }')
    assert ".ftz" not in ptx(source)
    assert ".ftz" in ptx(replace(source, options=("-ftz=true",)))


def test_an_error_shows_the_source_line():
    with pytest.raises(gpuops.CompileError) as caught:
        ptx(Source("// one\n__global__ void k() { int a = missing + 1; }", name="mine.cu"))
    assert "mine.cu(2)" in str(caught.value)
    assert "int a = missing + 1;" in str(caught.value)


@pytest.mark.parametrize(
    ("source", "reason"),
    [(Source("", ("--bogus",)), "bogus"), (Source("int a;\0 oops"), "NUL character")],
)
def test_bad_options_and_text_are_named(source, reason):
    with pytest.raises(gpuops.CompileError, match=reason):
        ptx(source)


def test_an_unknown_architecture_is_the_environments_fault():
    with pytest.raises(gpuops.DeviceError, match="architecture"):
        compile_source(PLAIN, "sm_20")


def test_signatures_give_each_parameters_kind_and_size():
    source = Source(
        """struct Odd { char a[5]; };
        extern "C" __global__ void __launch_bounds__(96) k(int*, float, char, Odd, double) {}
        extern "C" __global__ void none() {}"""
    )
    compiled = compile_source(source, "compute_90")
    kinds = [("u", 8), ("f", 4), ("u", 1), ("b", 5), ("f", 8)]
    assert [parameter[:2] for parameter in compiled.signature("k").parameters] == kinds
    assert compiled.signature("k").max_threads == 96
    assert compiled.signature("none") == ((), None, None, (1, 1, 1))
    with pytest.raises(gpuops.CompileError, match="choose from k, none"):
        compiled.signature("other_name")


def test_the_key_covers_source_options_architecture_and_compiler(compiles, monkeypatch):
    assert ptx(PLAIN) == ptx(PLAIN)
    assert len(compiles) == 1
    assert "777" in ptx(replace(PLAIN, options=("-DVALUE=777",)))
    assert "12346" in ptx(replace(PLAIN, text=STORE.replace("VALUE", "VALUE + 1")))
    assert "sm_80" in compile_source(PLAIN, "compute_80").ptx
    for change in ({"version": "99"}, {"headers_version": "99"}):
        monkeypatch.setattr(program, "toolchain", lambda c=change: replace(toolchain(), **c))
        ptx(PLAIN)
    assert len(compiles) == 6


@pytest.mark.parametrize(
    ("line", "options"),
    [
        ('#include "outer.h"', ["-I{folder}"]),
        ("#  include <outer.h>", ["--include-path={folder}"]),
        ('#include "{folder}/outer.h"', []),
        ('#define NAME "outer.h"\n#include NAME', ["-I{folder}"]),
        ("", ["--pre-include={folder}/outer.h"]),
    ],
)
def test_editing_a_nested_header_recompiles(compiles, tmp_path, line, options):
    (tmp_path / "sub").mkdir()
    (tmp_path / "outer.h").write_text('#pragma once\n#include "sub/middle.h"')
    (tmp_path / "sub/middle.h").write_text('#include "inner.h"\n#include "../outer.h"')
    source = Source(
        f"{line.format(folder=tmp_path)}\n{STORE}",
        tuple(each.format(folder=tmp_path) for each in options),
    )
    for value in ("11111", "22222"):
        (tmp_path / "sub/inner.h").write_text(f"#define VALUE {value}")
        assert value in ptx(source)


def test_a_new_header_earlier_on_the_path_recompiles(compiles, tmp_path):
    first, second = tmp_path / "first", tmp_path / "second"
    source = Source(f"#include <value.h>\n{STORE}", (f"-I{first}", f"-I{second}"))
    for folder, value in [(second, "22222"), (first, "11111")]:
        folder.mkdir()
        (folder / "value.h").write_text(f"#define VALUE {value}")
        assert value in ptx(source)


def test_an_error_costs_one_attempt_until_the_source_is_mended(compiles, tmp_path):
    source = Source(f'#include "value.h"\n{STORE}', (f"-I{tmp_path}",))
    (tmp_path / "value.h").write_text("#define VALUE unknown")
    attempts = set()
    for _ in range(3):
        with pytest.raises(gpuops.CompileError, match='"unknown" is undefined') as raised:
            ptx(source)
        assert raised.value._diagnostics
        attempts.add(len(compiles))
    assert len(attempts) == 1
    (tmp_path / "value.h").write_text("#define VALUE 33333")
    assert "33333" in ptx(source)


def test_a_comment_about_includes_does_not_turn_the_cache_off():
    assert included_headers("// see the #include above\n#include <a.h>", "k.cu", []) == {}


@pytest.mark.parametrize("damage", [lambda b: b[:-9], lambda b: b"", lambda b: b[:-1] + b"!"])
def test_a_damaged_entry_is_rebuilt(compiles, tmp_path, damage):
    expected = ptx(PLAIN)
    (entry,) = (tmp_path / "cache/nvrtc").iterdir()
    entry.write_bytes(damage(entry.read_bytes()))
    assert ptx(PLAIN) == ptx(PLAIN) == expected
    assert len(compiles) == 2


def test_an_unwritable_folder_only_costs_time(compiles, tmp_path):
    (tmp_path / "cache").write_text("a file in the way, which stops root too")
    assert "12345" in ptx(PLAIN)
    assert "12345" in ptx(PLAIN)
    assert len(compiles) == 2


def test_the_cache_is_under_the_users_cache_folder(monkeypatch, tmp_path):
    monkeypatch.delenv("GPUOPS_CACHE_DIR", raising=False)
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv("XDG_CACHE_HOME", "")
    assert cache.cache_folder() == tmp_path / ".cache/gpuops"
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "elsewhere"))
    assert cache.cache_folder() == tmp_path / "elsewhere/gpuops"


def test_processes_that_race_each_get_a_whole_entry(tmp_path, monkeypatch):
    monkeypatch.setenv("GPUOPS_CACHE_DIR", str(tmp_path))
    script = """from gpuops.compiler.cache import cached
for key in range(100):
    data = bytes([key]) * 200_000
    assert cached("race", str(key), lambda: data) == data"""
    racers = [subprocess.Popen([sys.executable, "-c", script]) for _ in range(4)]
    assert [each.wait() for each in racers] == [0] * 4
    assert sorted(int(each.name) for each in (tmp_path / "race").iterdir()) == list(range(100))


@pytest.mark.parametrize(
    ("installed", "driver", "chosen"),
    [
        ((12, 13), (12, 8), 12),
        ((12, 13), (13, 0), 13),
        ((12, 13), (14, 0), 13),
        ((12, 13), None, 13),
        ((12,), (13, 0), 12),
        ((13,), (12, 8), 13),  # still good for the CPU device
    ],
)
def test_the_major_version_follows_the_driver(installed, driver, chosen):
    candidates = [replace(toolchain(), major=each) for each in installed]
    assert choose_toolchain(candidates, driver).major == chosen


def test_a_missing_compiler_says_what_to_install():
    with pytest.raises(gpuops.DeviceError, match="pip install 'nvidia-cuda-nvrtc"):
        choose_toolchain([], None)


def test_cubs_older_operators_still_reduce():
    source = """#include <cub/cub.cuh>
    __global__ void k(float* x) {
        using Reduce = cub::WarpReduce<float>;
        __shared__ Reduce::TempStorage storage;
        const float own = x[threadIdx.x];
        const float results[] = {Reduce(storage).Reduce(own, cub::Sum{}),
            Reduce(storage).Reduce(own, cub::Max{}), Reduce(storage).Reduce(own, cub::Min{})};
        if (threadIdx.x == 0) x[0] = results[0], x[1] = results[1], x[2] = results[2];
    }"""
    x = gpuops.asarray(np.arange(1, 33), "float32")
    gpuops.Kernel(source, "k")((1,), (32,), (x,))
    assert x.get()[:3].tolist() == [528, 32, 1]
