"""A written block as machine code in this process, with its constants and its calls back to Python."""

import contextlib
import ctypes
import functools
import hashlib
import zlib
from collections.abc import Callable

import jax
import llvmlite
import numpy as np

from worldwright.core.files import write_file
from worldwright.native import machine_code
from worldwright.native.cache import cache_folder
from worldwright.native.fused._writer import FIRST_CONSTANT, HOST, Writer
from worldwright.native.host import keep_thread_state

_PREPARED_CALLS = 256  # a loop passes the same few addresses again and again


class Module:
    """`more` is LLVM's text for other functions, which may call `tile`."""

    def __init__(self, writer: Writer, more: str = "") -> None:
        level = 0 if jax.config.values["jax_disable_most_optimizations"] else 2
        text = f"{writer.text}\n{more}"
        facts = repr([text, level, machine_code.processor(), llvmlite.__version__])
        self.digest = hashlib.sha256(facts.encode()).hexdigest()[:32]
        self.engine = machine_code.engine_for(object_file=_object_code(text, level, self.digest))
        self.error: BaseException = RuntimeError()  # of the last call to the host that failed
        self._calls, self._constants = writer.host_calls, [buffer.constant for buffer in writer.constants]
        self._table_bytes = [8 * len(call.inputs + call.outputs) for call in self._calls]
        self._prepared = functools.lru_cache(_PREPARED_CALLS)(self._prepare)
        self._host = ctypes.CFUNCTYPE(*[ctypes.c_int64] * 3)(self.call_host)
        self.settings = np.zeros(FIRST_CONSTANT + len(self._constants), np.int64)
        self.settings[HOST] = machine_code.address_of(self._host)
        self.settings[FIRST_CONSTANT:] = [np.asarray(constant).ctypes.data for constant in self._constants]

    def call_host(self, number: int, table: int) -> int:
        keep_thread_state()
        try:
            self._prepared(number, ctypes.string_at(table, self._table_bytes[number]))()
        except BaseException as error:  # it cannot pass through machine code
            self.error = error
            return 1
        return 0

    def _prepare(self, number: int, addresses: bytes) -> Callable[[], None]:
        call = self._calls[number]
        arrays = [
            np.frombuffer(memoryview((ctypes.c_char * x.nbytes).from_address(address)), x.dtype).reshape(x.shape)
            for x, address in zip(call.inputs + call.outputs, np.frombuffer(addresses, np.int64).tolist(), strict=True)
        ]
        return call.params["call"].prepared(arrays[: len(call.inputs)], arrays[len(call.inputs) :])


def _object_code(text: str, level: int, digest: str) -> bytes:
    path = cache_folder() / "fused" / f"{digest}.bin"
    with contextlib.suppress(OSError, zlib.error):  # absent, or damaged
        return zlib.decompress(path.read_bytes())
    code = machine_code.object_code(text, level, vectorised=True)
    with contextlib.suppress(OSError):
        path.parent.mkdir(parents=True, exist_ok=True)
        write_file(path, zlib.compress(code, 1))
    return code
