"""The outcome of a case, as plain data that can travel on a pytest report."""

import math
import textwrap
from dataclasses import dataclass
from typing import Literal

RESULT_PROPERTY = "gpuops_result"
GATE = "coverage"  # the id of the coverage gate's result, which belongs to no operator

# "blocked" means that the environment could not run the case. It is no verdict on the kernel.
Verdict = Literal["passed", "failed", "blocked"]


@dataclass
class CaseResult:
    id: str
    operator: str
    dtype: str
    is_gradient: bool = False
    verdict: Verdict = "passed"
    # Of the element that came nearest to its limit. None if the case failed or was empty.
    error: float | None = None
    limit: float | None = None
    unit: str = ""
    message: str = ""
    rerun: str = ""

    @property
    def share_of_limit(self) -> float:
        """-1 where nothing was measured."""
        if not self.error:
            return -1 if self.error is None else 0
        return self.error / self.limit if self.limit else math.inf

    def describe(self) -> str:
        details = textwrap.indent(f"{self.message.rstrip()}\nrerun: {self.rerun}", "  ")
        return f"{self.verdict.upper()} {self.id}\n{details}"
