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
from gpuops.checker.value_classes import CLASSES
from gpuops.compiler.program import Source
from gpuops.emulator.faults import FindingOrigin, describe_location
from gpuops.emulator.instructions.approximations import ErrorBound, error_bounds
from gpuops.emulator.native.abi import Moves
from gpuops.emulator.ptx.approximate import ApproximateSite
from gpuops.emulator.ptx.locations import own_line
from gpuops.errors import DeviceError, KernelFault
from gpuops.numerics.dtypes import Array, bits, convert, float_info, is_float, widen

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
        elementwise_inputs: Sequence[Array],  # none, unless the reference is elementwise
    ) -> None:
        self._options = replace(options, strict=False, waived=options.waived - {kinds.CANCELLATION})
        self._sites, self._answer, self._plain = sites, answer, plain
        self._launch, self._judge = launch, judge
        self._is_elementwise = bool(elementwise_inputs)
        # What extreme inputs give is another assumption's matter.
        is_usual = np.ones((), bool)
        for x in elementwise_inputs:
            is_usual = is_usual & _is_everyday(x) & ~CLASSES["extremes"](x)
        self._counted = [
            is_usual & _is_everyday(own) & _is_everyday(expected)
            for own, expected in zip(plain, answer.expected, strict=True)
        ]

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
        halved, whole, answer = [], [], self._answer
        for new, old, exact, expected, counts in zip(
            moved, self._plain, answer.exact, answer.expected, self._counted, strict=True
        ):
            has_moved = counts & (bits(new) != bits(old))
            halved.append(np.where(has_moved, _half_of_the_move(new, old, exact), expected))
            whole.append(np.where(has_moved, new, expected))
        if not (seen := self._wrong(halved)):
            return ""
        # Such errors pass for a cancellation, which only a kernel that cancels may plead.
        counts_all = is_coarse and self._is_elementwise and not self._cancels()
        if not counts_all and all(symptom.kind in kinds.FORGIVEN for symptom in seen):
            return ""
        seen = self._wrong(whole)
        examples = [s.example for s in seen if counts_all or s.kind not in kinds.FORGIVEN]
        return examples[0] if examples else ""

    def _wrong(self, outputs: Sequence[Array]) -> list[Symptom]:
        seen = (
            found for judge in self._judge(self._options, outputs) for found in judge.symptoms()
        )
        unrelated = (kinds.UNDERFLOW, kinds.NO_NUMBER, kinds.ZERO_SIGN, kinds.TIE)
        return [symptom for symptom in seen if symptom.kind not in unrelated]

    def _cancels(self) -> bool:
        return bool(self._wrong(self._plain))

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
        details = f"It assumes that {claim}. {remedy}, or declare {declaration}."
        origin = FindingOrigin("", source, [(site.location, site.mnemonic)])
        return Symptom(kinds.APPROXIMATE, details, origin=origin)


def _is_coarse(site: ApproximateSite) -> bool:
    return site.mnemonic.startswith(_COARSE)


def _half_of_the_move(moved: Array, plain: Array, exact: Array) -> Array:
    """The right result, off by that. The kernel's own errors are left out."""
    if not is_float(moved.dtype):
        return moved
    with np.errstate(all="ignore"):
        move = widen(moved).astype(np.float64) - widen(plain)
        return np.where(np.isfinite(move), convert(exact + move / 2, moved.dtype), moved)


def _is_everyday(values: Array) -> Array:
    """Finite, and not about to overflow."""
    if not is_float(values.dtype):
        return np.ones(values.shape, bool)
    return np.asarray(np.abs(widen(values)) < 0.99 * float(float_info(values.dtype).max))


def _place(source: Source, site: ApproximateSite) -> str:
    lines = describe_location(source, own_line(site.location))
    place, _, code = "".join(lines).strip().partition(": ")
    return f" {place}" * bool(place) + f" (`{code}`)" * bool(code)


def _describe(bounds: Iterable[ErrorBound]) -> str:
    def one(bound: ErrorBound) -> str:
        if bound.ulps:
            return f"{bound.ulps:,.0f} ULP"
        size = f"2^{math.log2(bound.absolute or bound.relative):.5g}"
        span = f" in ({bound.low:.3g}, {bound.high:.3g})" * math.isfinite(bound.high)
        return f"{size} {'absolute' if bound.absolute else 'relative'}{span}"

    return ", or else ".join(map(one, bounds))
