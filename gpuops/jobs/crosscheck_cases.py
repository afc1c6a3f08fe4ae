"""Turns the options of `crosscheck` into the ids of operators' cases and the tensor cores'."""

import fnmatch
from collections.abc import Sequence
from typing import NamedTuple

from gpuops.catalog import REGISTRY
from gpuops.errors import UsageError, suggestion
from gpuops.jobs.selection import select_cases, select_dtypes
from gpuops.validation.case import Case
from gpuops.validation.crosscheck.matrices.cases import NAME, MatrixCase, matrix_cases


class CaseFilter(NamedTuple):
    patterns: Sequence[str]
    dtypes: Sequence[str]
    ids: Sequence[str]
    modules: Sequence[str]

    def ids_in(self, tier: str) -> list[str]:
        cases: list[Case | MatrixCase] = [*self._of_operators(tier), *self._of_tensor_cores()]
        return [case.id for case in select_dtypes(cases, self.dtypes)]

    def _of_operators(self, tier: str) -> list[Case]:
        patterns = [
            pattern
            for pattern in self.patterns
            if not fnmatch.fnmatchcase(NAME, pattern) or fnmatch.filter(REGISTRY.names(), pattern)
        ]
        ids = [id for id in self.ids if not id.startswith(f"{NAME}/")]
        if self.patterns and not patterns and ids:
            raise UsageError(f"there is no case {ids[0]!r}; its operator is not selected")
        if (self.patterns and not patterns) or (self.ids and not ids):
            return []
        return select_cases(patterns, tier, ids)

    def _of_tensor_cores(self) -> list[MatrixCase]:
        is_selected = any(fnmatch.fnmatchcase(NAME, pattern) for pattern in self.patterns or ["*"])
        known = matrix_cases() if is_selected else {}
        chosen = {} if self.ids else dict(known)
        for glob in (id for id in self.ids if id.startswith(f"{NAME}/")):
            if not (matches := fnmatch.filter(known, glob)):
                hint = suggestion(glob, known) if known else f"{NAME} is not selected"
                raise UsageError(f"there is no case {glob!r}; {hint}")
            chosen |= {id: known[id] for id in matches}
        return list(chosen.values())
