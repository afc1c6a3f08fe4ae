"""Reading signatures and conditions, and finding sizes that meet them."""

import numpy as np
import pytest

import gpuops
from gpuops.signatures.conditions import parse_conditions
from gpuops.signatures.space import SignatureSpace
from gpuops.signatures.syntax import parse_signature

GEMM = "a: f32[M, K], b: f32[K, N] -> c: f32[M, N]"
GATHER = "x: f32[V], ids: i32[T], s: f32 -> f32[T]"


def space_of(text, where=""):
    signature = parse_signature(text)
    return SignatureSpace(signature, parse_conditions(where, signature))


@pytest.mark.parametrize(
    ("text", "tidy"),
    [
        ("x:float16[T,2*D],\n eps:f32->bf16[()]", "x: f16[T, 2 * D], eps: f32 -> out: bf16[()]"),
        ("in: u8[cdiv(N,8)], lambda: f64 -> in", "in: u8[cdiv(N, 8)], lambda: f64 -> in"),
        ("p: f32[N], V: i32, -> bool[V], p: f32[N]", "p: f32[N], V: i32 -> out0: bool[V], p"),
    ],
)
def test_a_signature_is_read(text, tidy):
    assert str(parse_signature(text)) == tidy


@pytest.mark.parametrize(
    ("signature", "where", "words"),
    [
        ("x: f32[N]", None, "inputs -> outputs"),
        ("x: f32[N] -> y", None, "needs a shape"),
        ("x[N] -> f32[N]", None, "needs a dtype"),
        ("x: f33[N] -> f32[N]", None, "unsupported dtype 'f33'"),
        ("x: f32[N / 2] -> f32[N]", None, "not allowed in a formula"),
        ("x: f32[__import__('os').getpid()] -> f32[1]", None, "not allowed in a formula"),
        ("x: f32[9 ** 9 ** 9] -> f32[1]", None, "not allowed in a formula"),
        ("x: f32[N], x: f32[N] -> f32[N]", None, "x twice"),
        ("x: f32[N] -> x: f16[N]", None, "updated in place"),
        ("x: f32[N], N: f32 -> f32[N]", None, "only be an integer scalar"),
        ("x: f32[N] -> f32[V]", None, "add the scalar V"),
        ("x: f32[N] -> f32[N] # or not", None, "# has no meaning"),
        (f"x: f32[{'-' * 50}N] -> f32[N]", None, "nested more than 32 deep"),
        (f"x: f32[{'(' * 900}N{')' * 900}] -> f32[N]", None, "cannot read"),
        ("x: f32[N] -> f32[N]" + " " * 4000, None, "at most 4,000 characters"),
        (", ".join(f"x{i}: f32[N]" for i in range(32)) + " -> f32[N]", None, "32 operands"),
        (7, None, "is text"),
        (GEMM, "k % 8 == 0", "unknown name 'k'"),
        (GEMM, "K = 8", "a comparison is written =="),
        (GEMM, "K % 8", "is no condition"),
        (GEMM, "K > 8, K < 4", "no sizes"),
        (GEMM, "K % 0 == 0", "no sizes"),
        (GEMM, "M > 10 ** 9", "no sizes|at most"),
        (GEMM, "a <= b", "compared only with numbers"),
        (GEMM, "a & 1 == 0", "takes integers"),
        (GATHER, "sorted(s)", "one input tensor"),
        (GATHER, "5 <= ids < 5", "no sizes"),
        (GATHER, "x <= s", "put s before x"),
        (None, "N > 1", "needs a signature"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_a_mistake_is_a_usage_error(signature, where, words):
    with pytest.raises(gpuops.UsageError, match=words):
        gpuops.check(print, np.positive, signature=signature, where=where, device="cpu")


@pytest.mark.parametrize(
    ("where", "holds"),
    [
        ("K % 48 == 0, N % 128 == 0", lambda M, K, N: not (K % 48 or N % 128)),
        ("K in (64, 96) and M <= N", lambda M, K, N: K in (64, 96) and M <= N),
        ("N == M * K", lambda M, K, N: N == M * K),
        ("M % K == 0, N & (N - 1) == 0", lambda M, K, N: not (M % K or N & (N - 1))),
        ("M * N < 2 ** 12, 3 < K <= 9 or K == 77", lambda M, K, N: M * N < 4096 and K > 3),
    ],
)
def test_every_point_that_is_found_meets_the_conditions(where, holds):
    space, rng, found = space_of(GEMM, where), np.random.default_rng(0), set()
    for _ in range(30):
        targets = {name: int(2 ** rng.uniform(0, 10)) for name in "MKN"}
        if point := space.nearest(targets, "MKN"[rng.integers(3)]):
            assert holds(**point)
            assert min(point.values()) > 0
            found.add(tuple(point.values()))
    assert len(found) > 20


def test_a_dimension_follows_another_that_must_be_a_multiple():
    space = space_of("x: f32[H, W] -> x", "W % 96 == 0, H == W")
    assert (space.least, space.nearest({"H": 100, "W": 1}, "H")["W"]) == ({"H": 96, "W": 96}, 192)


def test_distinct_indices_get_room():
    space = space_of(GATHER, "0 <= ids < V, distinct(ids)")
    assert space.nearest({"V": 2, "T": 1000}, "T") == {"V": 1000, "T": 1000}


def test_an_integer_is_a_dimension_if_it_divides_one_and_a_value_if_it_is_only_bounded():
    space = space_of("x: f32[C], H: i32, k: i32 -> x", "C % H == 0, 1 <= k <= C")
    assert (space.names, list(space.conditions.of_values)) == (["C", "H"], ["k"])
