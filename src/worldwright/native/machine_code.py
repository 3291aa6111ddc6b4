"""From LLVM's text, or an object file, to code in this process. It imports no JAX."""

from typing import Any

import llvmlite.binding as llvm


def processor() -> tuple[str, str, str]:
    return llvm.get_process_triple(), llvm.get_host_cpu_name(), llvm.get_host_cpu_features().flatten()


def target(opt: int = 2) -> Any:
    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    triple, cpu, features = processor()
    return llvm.Target.from_triple(triple).create_target_machine(cpu, features, opt=opt, jit=True)


def engine_for(text: str = "", object_file: bytes | None = None) -> Any:
    """It owns the code's memory, and has `get_function_address`."""
    # In the global context: the garbage collector could free a context of its own first, and LLVM would crash.
    engine = llvm.create_mcjit_compiler(llvm.parse_assembly(text), target())
    if object_file:
        engine.add_object_file(llvm.ObjectFileRef.from_data(object_file))
    engine.finalize_object()
    return engine
