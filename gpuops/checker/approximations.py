"""Whether a result needs an approximate instruction to be better than NVIDIA says it is."""

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace

import numpy as np

from gpuops.checker import symptoms as kinds
from gpuops.checker.judging import Judge
from gpuops.checker.options import CheckOptions
from gpuops.checker.reference import Answer
from gpuops.checker.scenario import Symptom
from gpuops.compiler.program import Source
from gpuops.emulator.faults import describe_location
from gpuops.emulator.instructions.approximations import ErrorBound, error_bounds
from gpuops.emulator.native.abi import Moves
from gpuops.emulator.ptx.approximate import ApproximateSite
from gpuops.errors import DeviceError, KernelFault
from gpuops.numerics.dtypes import Array, bits, convert, is_float, widen

_MAX_SITES = 32  # that are tried alone, to name a line
_NO_SITE = 1 << 63
# These may be off by far more than the last bits of their result.
_COARSE = ("sin", "cos", "lg2", "tanh")
_ACCURATE = {"sin": "sinf", "cos": "cosf", "lg2": "logf", "ex2": "expf", "tanh": "tanhf"}
_ROUNDED = {"div": "__fdiv_rn", "rcp": "__frcp_rn", "sqrt": "__fsqrt_rn", "rsqrt": "__frsqrt_rn"}
_IN_TRITON = {"div": "tl.div_rn", "sqrt": "tl.sqrt_rn"}


class MovedRuns:
    """Of one scenario, whose launcher has given `plain`."""

    def __init__(
        self,
        options: CheckOptions,
        sites: Mapping[ApproximateSite, Source],
        answer: Answer,
        plain: Sequence[Array],
        launch: Callable[[Moves], Sequence[Array]],
        judge: Callable[[CheckOptions, Sequence[Array]], list[Judge]],
        is_elementwise: bool,
    ) -> None:
        self._options = replace(options, strict=False)
        self._sites, self._answer, self._plain = sites, answer, plain
        self._launch, self._judge = launch, judge
        self._is_elementwise = is_elementwise

    def symptoms(self) -> list[Symptom]:
        """Each result is moved one way, and then the other."""
        sites = sorted(self._sites, key=lambda site: not _is_coarse(site))[:_MAX_SITES]
        for is_mirrored in (False, True):
            if not self._harm(Moves(is_mirrored=is_mirrored), _is_coarse(sites[0])):
                continue
            if self._harm(Moves(only=_NO_SITE), False):  # any second launch would do that
                return []
            for site in sites:
                moves = Moves(only=site.key, is_mirrored=is_mirrored)
                if harm := self._harm(moves, _is_coarse(site)):
                    return [self._symptom([site], harm, moves.past_range)]
            if harm := self._harm(Moves(is_mirrored=is_mirrored), False):
                return [self._symptom(sites, harm, 0)]
        return []

    def _harm(self, moves: Moves, is_coarse: bool) -> str:
        """An example, if the moves alone take over twice the tolerance, and leave a wrong result.

        Less than that is no more than the roundings of a right kernel add up to.
        """
        try:
            moved = self._launch(moves)
        except KernelFault as fault:
            return f"the launch may end in a fault ({fault.kind})"
        except (DeviceError, MemoryError):
            raise
        except (Exception, SystemExit) as error:
            return f"the launcher may raise {type(error).__name__}"
        rows = list(zip(moved, self._plain, self._answer.exact, self._answer.expected, strict=True))
        halved = [_half_of_the_move(*row) for row in rows]
        if not (seen := self._wrong(self._options, halved)):
            return ""
        # Such errors pass for a cancellation, which only a kernel that cancels may plead.
        counts_all = is_coarse and self._is_elementwise and not self._cancels()
        if not counts_all and all(symptom.kind in kinds.FORGIVEN for symptom in seen):
            return ""
        whole = [np.where(bits(new) == bits(old), right, new) for new, old, _, right in rows]
        seen = self._wrong(self._options, whole)
        examples = [s.example for s in seen if counts_all or s.kind not in kinds.FORGIVEN]
        return examples[0] if examples else ""

    def _wrong(self, options: CheckOptions, outputs: Sequence[Array]) -> list[Symptom]:
        options = replace(options, waived=options.waived - {kinds.CANCELLATION})
        seen = (found for judge in self._judge(options, outputs) for found in judge.symptoms())
        unrelated = (kinds.UNDERFLOW, kinds.NO_NUMBER, kinds.ZERO_SIGN, kinds.TIE)
        return [symptom for symptom in seen if symptom.kind not in unrelated]

    def _cancels(self) -> bool:
        return bool(self._wrong(self._options, self._plain))

    def _symptom(self, sites: list[ApproximateSite], harm: str, past_range: float) -> Symptom:
        site, source = sites[0], self._sites[sites[0]]
        opcode, bounds = site.mnemonic.partition(".")[0], error_bounds(site.mnemonic)
        who = f"{site.mnemonic}{_place(source, site)}"
        if past_range:
            claim = (
                f"{who} is accurate at {past_range:.6g}, though its error has no documented "
                f"bound past {bounds[-1].high / math.pi:.0f} pi"
            )
        elif len(sites) > 1:
            claim = f"{who} and others of its kind beat their documented errors, with which {harm}"
        else:
            claim = f"{who} beats its documented error of {_describe(bounds)}, with which {harm}"
        if source.is_triton:
            remedy = f"Use {_IN_TRITON.get(opcode, 'the function in libdevice')}"
        else:
            remedy = f"Use {(_ACCURATE | _ROUNDED)[opcode]}, without fast math"
        declaration = self._options.spell("waive", kinds.APPROXIMATE)
        return Symptom(
            kinds.APPROXIMATE, f"It assumes that {claim}. {remedy}, or declare {declaration}."
        )


def _is_coarse(site: ApproximateSite) -> bool:
    return site.mnemonic.startswith(_COARSE)


def _half_of_the_move(moved: Array, plain: Array, exact: Array, expected: Array) -> Array:
    """The right result, off by that. The kernel's own errors are left out."""
    is_same = bits(moved) == bits(plain)
    if not is_float(moved.dtype):
        return np.where(is_same, expected, moved)
    with np.errstate(all="ignore"):
        move = widen(moved).astype(np.float64) - widen(plain)
        halfway = convert(exact + move / 2, moved.dtype)
    is_kept = is_same | ~np.isfinite(widen(plain)) | ~np.isfinite(widen(expected))
    return np.where(is_kept, expected, np.where(np.isfinite(move), halfway, moved))


def _place(source: Source, site: ApproximateSite) -> str:
    """The innermost line that can be quoted, since a built-in header's tells nothing."""
    lines = [line.split(maxsplit=1)[1] for line in describe_location(source, site.location)]
    place, _, code = next((line for line in lines if ": " in line), "".join(lines[-1:])).partition(
        ": "
    )
    return f" at {place}" * bool(place) + f" (`{code}`)" * bool(code)


def _describe(bounds: Iterable[ErrorBound]) -> str:
    def one(bound: ErrorBound) -> str:
        if bound.ulps:
            return f"{bound.ulps:,.0f} ULP"
        size = f"2^{math.log2(bound.absolute or bound.relative):.5g}"
        span = f" in ({bound.low:.3g}, {bound.high:.3g})" * math.isfinite(bound.high)
        return f"{size} {'absolute' if bound.absolute else 'relative'}{span}"

    return ", or else ".join(map(one, bounds))
