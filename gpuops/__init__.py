"""Validates CUDA operators against NumPy references, with a GPU or without one.

Importing this loads nothing else. Each name is fetched when it is first used, because pytest
imports the plugin, and so this package, in every run. `gpuops run` imports it before pytest does,
which would warn of that but for this word: PYTEST_DONT_REWRITE.
"""

from importlib import import_module
from typing import TYPE_CHECKING

__version__ = "0.1.0"

_EXPORTS = {
    "catalog": ["create", "operators", "register"],
    "opdef.attributes": ["Attr"],
    "opdef.elementwise": ["Elementwise"],
    "opdef.gradient": ["NoGradient"],
    "opdef.inputs": ["Input", "Setup"],
    "core.kernel": ["Kernel"],
    "opdef.operator": ["Operator"],
    "core.spec": ["TensorSpec"],
    "core.tensor": ["Tensor"],
    "core.tensor_map": ["TensorMap"],
    "errors": [
        "CompileError",
        "DeviceError",
        "DTypeError",
        "GpuopsError",
        "IndexRangeError",
        "InvalidAttributeError",
        "KernelFault",
        "ShapeError",
        "StateError",
        "UnknownOperatorError",
        "UsageError",
        "ValidationError",
    ],
    "numerics.distributions": [
        "Distribution",
        "Joint",
        "booleans",
        "integers",
        "log_uniform",
        "normal",
        "random_bits",
        "special_values",
        "uniform",
    ],
    "numerics.tolerance": ["Tolerance"],
    "checker.check": ["check"],
    "harness.scratch": ["asarray", "empty", "full", "zeros"],
    "validation.gradients": ["check_gradient"],
    "validation.inference": ["InferenceCase", "check_inference"],
}
_HOMES = {name: module for module, names in _EXPORTS.items() for name in names}

if TYPE_CHECKING:
    from gpuops import ops as ops
    from gpuops.catalog import create as create
    from gpuops.catalog import operators as operators
    from gpuops.catalog import register as register
    from gpuops.checker.check import check as check
    from gpuops.core.kernel import Kernel as Kernel
    from gpuops.core.spec import TensorSpec as TensorSpec
    from gpuops.core.tensor import Tensor as Tensor
    from gpuops.core.tensor_map import TensorMap as TensorMap
    from gpuops.errors import CompileError as CompileError
    from gpuops.errors import DeviceError as DeviceError
    from gpuops.errors import DTypeError as DTypeError
    from gpuops.errors import GpuopsError as GpuopsError
    from gpuops.errors import IndexRangeError as IndexRangeError
    from gpuops.errors import InvalidAttributeError as InvalidAttributeError
    from gpuops.errors import KernelFault as KernelFault
    from gpuops.errors import ShapeError as ShapeError
    from gpuops.errors import StateError as StateError
    from gpuops.errors import UnknownOperatorError as UnknownOperatorError
    from gpuops.errors import UsageError as UsageError
    from gpuops.errors import ValidationError as ValidationError
    from gpuops.harness.scratch import asarray as asarray
    from gpuops.harness.scratch import empty as empty
    from gpuops.harness.scratch import full as full
    from gpuops.harness.scratch import zeros as zeros
    from gpuops.numerics.distributions import Distribution as Distribution
    from gpuops.numerics.distributions import Joint as Joint
    from gpuops.numerics.distributions import booleans as booleans
    from gpuops.numerics.distributions import integers as integers
    from gpuops.numerics.distributions import log_uniform as log_uniform
    from gpuops.numerics.distributions import normal as normal
    from gpuops.numerics.distributions import random_bits as random_bits
    from gpuops.numerics.distributions import special_values as special_values
    from gpuops.numerics.distributions import uniform as uniform
    from gpuops.numerics.tolerance import Tolerance as Tolerance
    from gpuops.opdef.attributes import Attr as Attr
    from gpuops.opdef.elementwise import Elementwise as Elementwise
    from gpuops.opdef.gradient import NoGradient as NoGradient
    from gpuops.opdef.inputs import Input as Input
    from gpuops.opdef.inputs import Setup as Setup
    from gpuops.opdef.operator import Operator as Operator
    from gpuops.validation.gradients import check_gradient as check_gradient
    from gpuops.validation.inference import InferenceCase as InferenceCase
    from gpuops.validation.inference import check_inference as check_inference
else:
    __all__ = sorted(["ops", *_HOMES])

    def __getattr__(name: str) -> object:
        if name == "ops":
            return import_module("gpuops.ops")
        if name not in _HOMES:
            raise AttributeError(f"module 'gpuops' has no attribute {name!r}")
        globals()[name] = getattr(import_module(f"gpuops.{_HOMES[name]}"), name)
        return globals()[name]

    def __dir__() -> list[str]:
        return [*__all__, "__version__"]
