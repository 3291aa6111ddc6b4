"""A handler for XLA's foreign-function interface, which shares a batch's tiles among the team of threads.

The offsets are those of the structures in XLA's `ffi/api/c_api.h`, version 0.3.
"""

import ctypes
import functools
import itertools
import threading
import time
from collections.abc import Sequence
from typing import Any

import jax
import numpy as np

from worldwright.native.fused._module import Module
from worldwright.native.fused._writer import LINE, Writer
from worldwright.native.host import remember
from worldwright.native.machine_code import engine_for
from worldwright.native.threads import SECONDS_WORTH_THE_LOCK, team

_TEAM, _RUN, _SPINS, _MESSAGE, _THREADS = range(1, 6)  # words of the settings
_NAME, _SLOTS = "worldwright_fused", 2**20
_WORD = """define internal ptr @word(ptr %at, i64 %word) {
  %place = getelementptr ptr, ptr %at, i64 %word
  %value = load ptr, ptr %place
  ret ptr %value
}"""
_targets: dict[int, "_Target"] = {}  # kept for ever, since nothing says when XLA has run a program for the last time
_registering = threading.Lock()


class _Target(Module):
    def __init__(self, writer: Writer, more: str, threads: int) -> None:
        super().__init__(writer, more)
        self._message, self._seconds_per_call = ctypes.create_string_buffer(1024), SECONDS_WORTH_THE_LOCK
        self._threads = self.settings[_THREADS] = threads
        self._fewest_threads = 1 if writer.takes_the_lock else threads
        self.settings[[_TEAM, _RUN, _SPINS, _MESSAGE]] = *team().for_machine_code(), ctypes.addressof(self._message)
        ctypes.c_int64.from_address(self.engine.get_global_value_address("settings")).value = self.settings.ctypes.data

    def call_host(self, number: int, table: int) -> int:
        began = time.thread_time()
        if failed := super().call_host(number, table):
            remember(self.error)
            self._message.value = f"{type(self.error).__name__}: {self.error}".encode(errors="replace")[:1000]
        self._seconds_per_call += (time.thread_time() - began - self._seconds_per_call) / 8
        self.settings[_THREADS] = (
            self._threads if self._seconds_per_call >= SECONDS_WORTH_THE_LOCK else self._fewest_threads
        )
        return failed


def call(writer: Writer, shapes: Sequence[Any], aliases: dict[int, int], tiles: int, threads: int, *inputs: Any) -> Any:
    """The written function as an operation of XLA's, with results of these shapes."""
    target = _Target(writer, _source(len(inputs), len(shapes), tiles, threads, writer.scratch_bytes), threads)
    if threads > 1:
        team().grow()
    with _registering:  # the slot is the same in the next process, for XLA's own cache
        slot = next(n % _SLOTS for n in itertools.count(int(target.digest, 16)) if n % _SLOTS not in _targets)
        _targets[slot] = target
        _dispatcher()[1][slot] = target.engine.get_function_address("execute")
    scratch = jax.ShapeDtypeStruct((threads, writer.scratch_bytes + LINE), np.uint8)
    return jax.ffi.ffi_call(_NAME, [*shapes, scratch], input_output_aliases=aliases)(*inputs, slot=np.int64(slot))[:-1]


@functools.cache
def _dispatcher() -> tuple[Any, np.ndarray]:
    """The one handler that XLA knows, and the table in which it looks. Registering is not safe while XLA compiles."""
    table = np.zeros(_SLOTS, np.int64)
    engine = engine_for(f"""{_WORD}
define ptr @handler(ptr %frame) {{
  %extension = call ptr @word(ptr %frame, i64 1)
  %extended = icmp ne ptr %extension, null
  br i1 %extended, label %inspect, label %execute
inspect:
  %kind_at = getelementptr i8, ptr %extension, i64 8
  %kind = load i32, ptr %kind_at
  %asks = icmp eq i32 %kind, 1
  br i1 %asks, label %describe, label %execute
describe:
  %metadata = call ptr @word(ptr %extension, i64 3)
  %version = getelementptr i8, ptr %metadata, i64 8
  store {{i64, ptr, i32, i32, i32}} {{i64 24, ptr null, i32 0, i32 3, i32 0}}, ptr %version
  ret ptr null
execute:
  %attributes = call ptr @word(ptr %frame, i64 20)
  %scalar = call ptr @word(ptr %attributes, i64 0)
  %slot_at = call ptr @word(ptr %scalar, i64 1)
  %slot = load i64, ptr %slot_at
  %function = call ptr @word(ptr inttoptr (i64 {table.ctypes.data} to ptr), i64 %slot)
  %error = call ptr %function(ptr %frame)
  ret ptr %error
}}""")
    handler = ctypes.CFUNCTYPE(ctypes.c_void_p, ctypes.c_void_p)(engine.get_function_address("handler"))
    jax.ffi.register_ffi_target(_NAME, jax.ffi.pycapsule(handler), platform="cpu")
    return engine, table


def _source(inputs: int, outputs: int, tiles: int, threads: int, scratch_bytes: int) -> str:
    count = inputs + outputs + 1
    places = [*(("%args", i) for i in range(inputs)), *(("%rets", i) for i in range(outputs + 1))]
    addresses = "\n".join(
        f"call void @note(ptr %work, i64 {i}, ptr {of}, i64 {at})" for i, (of, at) in enumerate(places)
    )
    # `work` holds each array's address, the caller's floating-point modes, and a line with each thread's counter.
    modes, counters = 8 * count, LINE * (count // 8 + 4)
    return f"""
@settings = global ptr null
declare i32 @fegetenv(ptr)
declare i32 @fesetenv(ptr)
declare void @llvm.memset.p0.i64(ptr, i8, i64, i1)

{_WORD}
define internal void @note(ptr %work, i64 %i, ptr %buffers, i64 %which) {{
  %buffer = call ptr @word(ptr %buffers, i64 %which)
  %data = call ptr @word(ptr %buffer, i64 3)
  %place = getelementptr ptr, ptr %work, i64 %i
  store ptr %data, ptr %place
  ret void
}}

; A thread begins with its own tiles, which are in its cache from the last step, and then helps with the others'.
define internal i64 @job(ptr %work, i64 %thread) {{
start:
  %own_modes = alloca [128 x i8], align 16
  %modes = getelementptr i8, ptr %work, i64 {modes}
  call i32 @fegetenv(ptr %own_modes)
  call i32 @fesetenv(ptr %modes)  ; XLA's threads flush denormals, and a row must not depend on its thread
  %settings = load ptr, ptr @settings
  %all = call ptr @word(ptr %work, i64 {count - 1})
  %skipped = mul i64 %thread, {scratch_bytes + LINE}
  %own = getelementptr i8, ptr %all, i64 %skipped
  %number = ptrtoint ptr %own to i64
  %negative = sub i64 0, %number
  %slack = and i64 %negative, {LINE - 1}
  %scratch = getelementptr i8, ptr %own, i64 %slack
  br label %take
take:
  %turn = phi i64 [0, %start], [%turn, %run], [%next_turn, %move]
  %sum = add i64 %thread, %turn
  %owner = urem i64 %sum, {threads}
  %line = getelementptr [{2 * LINE} x i8], ptr %work, i64 %owner, i64 {counters}
  %taken = atomicrmw add ptr %line, i64 {threads} monotonic
  %tile = add i64 %taken, %owner
  %exists = icmp ult i64 %tile, {tiles}
  br i1 %exists, label %run, label %move
run:
  %status = call i64 @tile(ptr %work, ptr %settings, ptr %scratch, i64 %tile)
  %well = icmp eq i64 %status, 0
  br i1 %well, label %take, label %end
move:
  %next_turn = add i64 %turn, 1
  %more = icmp ult i64 %next_turn, {threads}
  br i1 %more, label %take, label %end
end:
  %failed = phi i64 [1, %run], [0, %move]
  call i32 @fesetenv(ptr %own_modes)
  ret i64 %failed
}}

define ptr @execute(ptr %frame) {{
start:
  %work = alloca [{counters + 2 * LINE * threads} x i8], align {LINE}
  %error = alloca {{i64, ptr, ptr, i32}}
  %args = call ptr @word(ptr %frame, i64 9)
  %rets = call ptr @word(ptr %frame, i64 14)
  {addresses}
  %modes = getelementptr i8, ptr %work, i64 {modes}
  call i32 @fegetenv(ptr %modes)
  %counters = getelementptr i8, ptr %work, i64 {counters}
  call void @llvm.memset.p0.i64(ptr %counters, i8 0, i64 {2 * LINE * threads}, i1 false)
  %settings = load ptr, ptr @settings
  %team = call ptr @word(ptr %settings, i64 {_TEAM})
  %share = call ptr @word(ptr %settings, i64 {_RUN})
  %spins = call ptr @word(ptr %settings, i64 {_SPINS})
  %threads = call ptr @word(ptr %settings, i64 {_THREADS})
  %failed = call i64 %share(ptr %team, ptr @job, ptr %work, ptr %threads, ptr %spins)
  %well = icmp eq i64 %failed, 0
  br i1 %well, label %done, label %report
done:
  ret ptr null
report:
  %message = call ptr @word(ptr %settings, i64 {_MESSAGE})
  %arguments = insertvalue {{i64, ptr, ptr, i32}} {{i64 28, ptr null, ptr null, i32 13}}, ptr %message, 2
  store {{i64, ptr, ptr, i32}} %arguments, ptr %error
  %api = call ptr @word(ptr %frame, i64 2)
  %create = call ptr @word(ptr %api, i64 6)
  %made = call ptr %create(ptr %error)
  ret ptr %made
}}
"""
