"""LLVM IR to native code in this process, with the object code cached on disk."""

import ctypes
import itertools
from collections.abc import Callable, Mapping
from functools import cache
from pathlib import Path
from typing import Any

import llvmlite
import llvmlite.binding as llvm

from gpuops.compiler.cache import cached, fingerprint
from gpuops.emulator.native.ir import module_text
from gpuops.emulator.native.routine import ROUTINES, Routine

_library_numbers = itertools.count()


def cached_code(content: list[str], build: Callable[[], bytes]) -> bytes:
    return cached("cpu", fingerprint([_build_identity(), *content]), build)


def link(object_code: bytes, entry_point: str, imports: Mapping[str, int | None]) -> Any:
    """A library that can call every routine. Its code is unloaded when it goes."""
    builder = llvm.JITLibraryBuilder().add_object_img(object_code).add_current_process()
    builder.add_jit_library(_runtime().name)
    for name, address in imports.items():
        builder.import_symbol(name, address)
    return builder.export_symbol(entry_point).link(_engine(), f"kernel{next(_library_numbers)}")


def address_of_routine(routine: Routine) -> int:
    return int(_runtime()[routine.name])


@cache
def native(routine: Routine) -> Callable[..., int]:
    """A routine of words and pointers. It starts with the interpreter held, and so may raise."""
    prototype = ctypes.PYFUNCTYPE(ctypes.c_uint64, *[ctypes.c_uint64] * len(routine.parameters))
    return prototype(address_of_routine(routine))


@cache
def _runtime() -> Any:
    def build() -> bytes:
        return compile_ir(module_text([routine.define() for routine in ROUTINES]), level=2)

    object_code = cached_code([routine.name for routine in ROUTINES], build)
    builder = llvm.JITLibraryBuilder().add_object_img(object_code).add_current_process()
    for routine in ROUTINES:
        builder.export_symbol(routine.name)
    return builder.link(_engine(), "runtime")


@cache
def _build_identity() -> str:
    """All that object code depends on besides the PTX: this package, LLVM and the processor."""
    sources = [path.read_bytes() for path in sorted(Path(__file__).parents[1].rglob("*.py"))]
    return fingerprint([*sources, llvmlite.__version__, *_processor()])


@cache
def _processor() -> tuple[str, str, str]:
    features = llvm.get_host_cpu_features().flatten()
    return llvm.get_process_triple(), llvm.get_host_cpu_name(), features


def _machine(level: int) -> Any:
    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    triple, name, features = _processor()
    target = llvm.Target.from_triple(triple)
    return target.create_target_machine(name, features, opt=level, reloc="pic", codemodel="small")


@cache
def _engine() -> Any:
    # The older linker maps each section alone, and aborts if a vast buffer lies between two.
    return llvm.create_lljit_compiler(_machine(0), use_jit_link=True)


def compile_ir(text: str, level: int) -> bytes:
    """Kernels get level 0: NVRTC has optimised them, and most run for less time than LLVM would."""
    machine = _machine(level)
    module = llvm.parse_assembly(text, context=llvm.create_context())
    module.triple, module.data_layout = machine.triple, str(machine.target_data)
    module.verify()
    if level:
        tuning = llvm.create_pipeline_tuning_options(level)
        tuning.slp_vectorization = True
        builder = llvm.create_pass_builder(machine, tuning)
        builder.getModulePassManager().run(module, builder)
    return bytes(machine.emit_object(module))
