"""The finding of a case that failed: in its kernel, or else where its operator is declared."""

from collections.abc import Sequence
from dataclasses import replace

from gpuops.core.kernel import BoundKernel
from gpuops.emulator.ptx.syntax import SourceLine
from gpuops.harness.locating import origin_in, python_place
from gpuops.reporting.findings import FindingRecord
from gpuops.reporting.raised import records_of_error
from gpuops.validation.case import Case


def findings_of_case(
    error: BaseException, case: Case, kernels: Sequence[BoundKernel], module: object = None
) -> list[FindingRecord]:
    """`module` has the functions that stood in for the operator's kernels, if any."""
    name, declared = case.operator.name, case.operator._declared_at
    if module:
        code = getattr(getattr(module, name), "__code__", None)
        declared = code and (code.co_filename, code.co_firstlineno)
    otherwise = python_place(SourceLine(*declared), f"the operator {name}") if declared else []
    records = records_of_error(error, case.id, kernel=origin_in(kernels), otherwise=otherwise)
    return [replace(record, kernel=record.kernel or name) for record in records]
