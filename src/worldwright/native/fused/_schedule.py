"""The order of a block's operations, which of them share a loop, and how long each buffer lives."""

import collections
import math
from typing import NamedTuple

from worldwright.native.fused._elementwise import NAMES
from worldwright.native.fused._graph import Block, Buffer, Operation, squeezed


class Schedule(NamedTuple):
    stages: list[list[list[Operation]]]  # each has loops that do not depend on one another
    last_read: dict[Buffer, float]  # the stage; a buffer that is absent never leaves its loop
    heirs: dict[Buffer, Buffer]  # a choice of rows can be made in place, over an input that nothing else still needs


def schedule_of(block: Block) -> Schedule:
    """Each operation runs as late as it can, which puts it in the loop of the first that needs it."""
    makers = {output.buffer: operation for operation in block.operations for output in operation.outputs}
    lead: dict[Operation, int] = collections.defaultdict(int)  # stages before the last
    reads = {operation: list(dict.fromkeys(operation.reads())) for operation in block.operations}
    for operation in reversed(block.operations):
        for array in reads[operation]:
            if maker := makers.get(array.buffer):
                made = maker.outputs[0]
                same = array.is_whole and array.dtype == made.dtype and squeezed(array.shape) == squeezed(made.shape)
                shares_a_loop = same and operation.name in NAMES and maker.name in NAMES
                lead[maker] = max(lead[maker], lead[operation] + (not shares_a_loop))

    last = max(lead.values(), default=0)
    stages: list[dict[object, list[Operation]]] = [{} for _ in range(last + 1)]
    last_read: dict[Buffer, float] = {}
    for operation in block.operations:
        loop = squeezed(operation.outputs[0].shape) if operation.name in NAMES else operation
        stages[stage := last - lead[operation]].setdefault(loop, []).append(operation)
        for array in reads[operation]:
            if array.buffer not in makers or lead[makers[array.buffer]] != lead[operation]:
                last_read |= {buffer: max(stage, last_read.get(buffer, 0)) for buffer in array.memory}
    last_read |= {buffer: math.inf for result in block.results for buffer in result.memory}

    last_reads = collections.Counter(
        buffer
        for operation in block.operations
        for array in reads[operation]
        for buffer in array.memory
        if last_read.get(buffer) == last - lead[operation]
    )
    heirs = {
        usual.buffer: operation.outputs[0].buffer
        for operation in block.operations
        if operation.name == "choose_rows" and (usual := operation.inputs[1]).is_whole
        if last_reads[usual.buffer] == 1 and last_read[usual.buffer] == last - lead[operation]
    }
    return Schedule([list(stage.values()) for stage in stages], last_read, heirs)
