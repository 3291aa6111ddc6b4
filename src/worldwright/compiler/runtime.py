"""What runs around a compiled step, itself compiled: the loop over rows, the collector, and snapshots.

A row's snapshot is its image at the last full collection. The actions since then are logged, so the state before any
step can be made again, which is how a step that left half done is handed to the interpreter.
"""

from collections.abc import Iterator

from worldwright.compiler import layout
from worldwright.compiler.intrinsics import call_c, copy_bytes, fetch_add, load, prefetch, store
from worldwright.compiler.models import Symbol, inline

TRUSTED_BY_COMPILER = WRAPS_INTEGERS = True
_ALLOCATE, _FREE = Symbol("c:malloc"), Symbol("c:free")

# A row's record, by word.
REGION, TOP, SOFT_END, END, SNAPSHOT, SNAPSHOT_SIZE, SNAPSHOT_ROOM, LOGGED, TURN = range(9)
ROW_WORDS = 9
# A job, by word. Thread t's counter of rows is word COUNTERS + 16 * t, so that each has a cache line.
# The word after it is the address of the thread's context.
PROGRAM, ROWS, COUNT, STATUSES, ACTIONS, ACTION_BYTES, LOGS, OUTPUTS, THREADS, FATAL, STATICS_END = range(11)
COUNTERS = 16
# A thread's context, by word, after those in `layout`.
SPARE, SPARE_ROOM = 10, 11

RUN, RUN_ONE, LOAD, COLLECT, RELEASE = range(5)  # commands
PENDING, OUT_OF_MEMORY = -1, -2  # statuses
LOG_STEPS = 128  # The log is a ring, by turn and then by row, so that rows in step write side by side.
_CHUNK = 8
_MOST_FETCHED, _LATEST_FETCHED = (
    12288,
    512,
)  # bytes: of what was alive at the last full collection, and of what is newer


@inline
def _get(record: int, word: int) -> int:
    return load(int, record, 8 * word)


@inline
def _set(record: int, word: int, value: int) -> None:
    store(record, 8 * word, value)


def command(what: int, job: int, context: int, first: int, second: int, third: int) -> int:
    if what == RUN:
        return _run(job, context, first)
    row = _get(job, ROWS) + 8 * ROW_WORDS * first
    if what == RUN_ONE:
        return _advance(job, context, first, second)
    if what == LOAD:
        return _load(context, row, second, third, 0)
    if what == COLLECT:
        _begin(context, row)
        return _collect_all(job, context, row)
    for record in range(row, row + 8 * ROW_WORDS * second, 8 * ROW_WORDS):
        _release(record, REGION)
        _release(record, SNAPSHOT)
    _release(context, SPARE)
    return 0


def _release(record: int, word: int) -> None:
    call_c(_FREE, None, _get(record, word))
    _set(record, word, 0)


def _run(job: int, context: int, thread: int) -> int:
    """Advance this thread's share of the pending rows, then help the others. It gives how many did not get through."""
    threads, count, statuses, failed = _get(job, THREADS), _get(job, COUNT), _get(job, STATUSES), 0
    for turn in range(threads):
        share = (thread + turn) % threads
        start, stop = share * count // threads, (share + 1) * count // threads
        while (first := start + fetch_add(job + 8 * (COUNTERS + 16 * share), _CHUNK)) < stop:
            for number in range(first, first + _CHUNK if first + _CHUNK < stop else stop):
                _fetch_ahead(job, number + 1)
                if _get(statuses, number) == PENDING:
                    action = _get(job, ACTIONS) + number * _get(job, ACTION_BYTES)
                    _set(statuses, number, status := _advance(job, context, number, action))
                    failed += status != 0
                    if status & 65535 == _get(job, FATAL):  # an endless loop: let Python hear Ctrl-C soon
                        return failed
    return failed


@inline
def _fetch_ahead(job: int, number: int) -> None:
    """A thousand rows do not fit in a core's cache, and following pointers would wait for each line in turn."""
    row = _get(job, ROWS) + 8 * ROW_WORDS * number
    region, size, top = _get(row, REGION), _get(row, SNAPSHOT_SIZE), _get(row, TOP)
    for at in range(region, region + (size if size < _MOST_FETCHED else _MOST_FETCHED), 64):
        prefetch(at)
    for at in range(top - _LATEST_FETCHED, top + 128, 64):
        prefetch(at)


@inline
def _begin(context: int, row: int) -> None:
    nursery = _get(context, layout.NURSERY)
    _set(context, layout.TOP, nursery)
    _set(context, layout.LIMIT, nursery + layout.NURSERY_BYTES)
    _set(context, layout.REMEMBERED, _get(context, layout.REMEMBERED_START))
    _set(context, layout.ROOT, _get(row, REGION))
    _set(context, layout.DEPTH, 0)


def _advance(job: int, context: int, number: int, action: int) -> int:
    row = _get(job, ROWS) + 8 * ROW_WORDS * number
    _begin(context, row)
    if status := call_c(_get(job, PROGRAM), int, context, _get(job, OUTPUTS), number, action):
        return status
    logged, size = _get(row, LOGGED), _get(job, ACTION_BYTES)
    _set(row, TURN, turn := _get(row, TURN) + 1 & LOG_STEPS - 1)
    used, top = _get(context, layout.TOP) - _get(context, layout.NURSERY), _get(row, TOP)
    if logged == LOG_STEPS or top > _get(row, SOFT_END) or used > _get(row, END) - top:
        return _collect_all(job, context, row)
    entry = _get(job, LOGS) + (turn * (_get(job, COUNT) + 1) + number) * size
    for at in range(0, size, 8):
        store(entry, at, load(int, action, at))
    _set(row, LOGGED, logged + 1)
    _collect_nursery(context, row)
    return 0


@inline
def _moved(block: int, top: int) -> tuple[int, int]:
    """Where a block has been copied to, and the new top."""
    if (flags := load(int, block, 8)) > layout.RAW:
        return flags, top
    size = (load(int, block, 0) + layout.HEADER + 15) & -16
    if size > 256:
        copy_bytes(top, 0, block, 0, size)
    else:
        for at in range(0, size, 16):
            copy_bytes(top, at, block, at, 16)
    store(block, 8, top)
    return top, top + size


def _pointers(block: int) -> Iterator[int]:
    """The addresses of a block's payloads that are pointers."""
    if not load(int, block, 8) & layout.RAW:
        for slot in range(block + layout.HEADER, block + layout.HEADER + load(int, block, 0), layout.SLOT):
            if load(int, slot, 0) & 1:
                yield slot + 8


@inline
def _after(block: int) -> int:
    return block + ((load(int, block, 0) + layout.HEADER + 15) & -16)


def _collect_nursery(context: int, row: int) -> None:
    """Copy what the row can still reach from the nursery to its region."""
    low, high = _get(context, layout.NURSERY), _get(context, layout.TOP)
    scan = top = _get(row, TOP)
    for entry in range(_get(context, layout.REMEMBERED_START), _get(context, layout.REMEMBERED), 8):
        slot = load(int, entry, 0)
        if load(int, slot, 0) & 1 and low <= (block := load(int, slot, 8)) < high:
            block, top = _moved(block, top)
            store(slot, 8, block)
    while scan < top:
        for at in _pointers(scan):
            if low <= (block := load(int, at, 0)) < high:
                block, top = _moved(block, top)
                store(at, 0, block)
        scan = _after(scan)
    _set(row, TOP, top)


def _ensure(record: int, word: int, room_word: int, size: int) -> bool:
    """Let a buffer hold `size` bytes. What it held is lost."""
    if size > _get(record, room_word):
        if not (larger := call_c(_ALLOCATE, int, 2 * size)):
            return False
        call_c(_FREE, None, _get(record, word))
        _set(record, word, larger)
        _set(record, room_word, 2 * size)
    return True


def _collect_all(job: int, context: int, row: int) -> int:
    """Make an image of all that the row can reach, and load that."""
    used = _get(context, layout.TOP) - _get(context, layout.NURSERY)
    if not _ensure(context, SPARE, SPARE_ROOM, used + _get(row, TOP) - _get(row, REGION)):
        return OUT_OF_MEMORY
    image, low, high = _get(context, SPARE), _get(context, layout.STATICS), _get(job, STATICS_END)
    scan, top = _moved(_get(row, REGION), image)
    while scan < top:
        for at in _pointers(scan):
            if low <= (block := load(int, at, 0)) < high:
                store(at, 0, block - low + 1)
            else:
                block, top = _moved(block, top)
                store(at, 0, block - image)
        scan = _after(scan)
    return _load(context, row, image, top - image, used)


def _load(context: int, row: int, image: int, size: int, garbage: int) -> int:
    """Make an image the row's state and its snapshot. The region gets room for a step that allocates `garbage`."""
    region, soft = _get(row, REGION), size + size // 2 + 4096
    room = soft + 16384 + (garbage if garbage < 2**22 else 2**22)
    if room > _get(row, END) - region:
        call_c(_FREE, None, region)
        _set(row, REGION, region := call_c(_ALLOCATE, int, room + room // 2))
        _set(row, END, region and region + room + room // 2)
    if not region or not _ensure(row, SNAPSHOT, SNAPSHOT_ROOM, size):
        return OUT_OF_MEMORY
    copy_bytes(_get(row, SNAPSHOT), 0, image, 0, size)
    copy_bytes(region, 0, image, 0, size)
    scan, statics = region, _get(context, layout.STATICS)
    while scan < region + size:
        for at in _pointers(scan):
            offset = load(int, at, 0)
            store(at, 0, statics + offset - 1 if offset & 1 else region + offset)
        scan = _after(scan)
    _set(row, TOP, region + size)
    _set(row, SOFT_END, region + soft)
    _set(row, SNAPSHOT_SIZE, size)
    _set(row, LOGGED, 0)
    return 0
