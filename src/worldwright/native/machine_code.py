"""From LLVM's text, or an object file, to code in this process. It imports no JAX."""

import ctypes
from typing import Any

import llvmlite.binding as llvm


def processor() -> tuple[str, str, str]:
    return llvm.get_process_triple(), llvm.get_host_cpu_name(), llvm.get_host_cpu_features().flatten()


def target(opt: int = 2) -> Any:
    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    triple, cpu, features = processor()
    return llvm.Target.from_triple(triple).create_target_machine(cpu, features, opt=opt, jit=True)


def address_of(function: Any) -> int:
    """Of a function from ctypes."""
    return int(ctypes.cast(function, ctypes.c_void_p).value or 0)


def object_code(text: str, level: int, vectorised: bool = False) -> bytes:
    """An object file for this CPU, optimised at `level`, from 0 to 3."""
    machine, options = target(opt=level), llvm.create_pipeline_tuning_options(speed_level=level)
    options.loop_unrolling = options.loop_vectorization = options.slp_vectorization = vectorised
    options.loop_interleaving = False
    with llvm.create_context() as context, llvm.parse_assembly(text, context) as module:
        module.triple, module.data_layout = machine.triple, str(machine.target_data)
        module.verify()
        with llvm.create_pass_builder(machine, options) as builder, builder.getModulePassManager() as passes:
            passes.run(module, builder)
        return bytes(machine.emit_object(module))


def engine_for(text: str = "", object_file: bytes | None = None) -> Any:
    """It owns the code's memory, and has `get_function_address`."""
    # In the global context: the garbage collector could free a context of its own first, and LLVM would crash.
    engine = llvm.create_mcjit_compiler(llvm.parse_assembly(text), target())
    if object_file:
        engine.add_object_file(llvm.ObjectFileRef.from_data(object_file))
    engine.finalize_object()
    return engine
