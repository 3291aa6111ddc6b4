"""The layout of memory, which generated code, the collector and Python's side must agree on.

A block has a header of 16 bytes, its size and its flags, and then its contents: raw bytes, or slots of 16 bytes that
each hold a tag and a payload. Blocks are aligned to 16 bytes.

A step allocates in its thread's nursery, which stays in the cache. When the step ends, what survives is copied to the
row's own region. Constants lie in one static heap, which all rows share and none may write.

An image is a row's blocks in a form that can lie anywhere: its pointers are offsets, into the image or, with the
lowest bit set, into the static heap. The root is its first block.
"""

HEADER = SLOT = 16
RAW, SHARED = 1, 2  # flags. While the collector runs, any larger value is the address to which the block has moved.

# A thread's context, by word.
TOP = 0  # of the nursery
LIMIT = 1  # for the top. Every turn of a loop lowers it a little, so an endless loop leaves too.
NURSERY = 2
REMEMBERED = 3  # the top of the list of older slots that have come to point into the nursery
REMEMBERED_START = 4
STATICS = 5
ROOT = 6
DEPTH = 7  # of recursion
STACK = 8  # the lowest address that recursion may reach
SCRATCH = 9  # the address of some bytes for the arguments of C functions
CONTEXT_WORDS = 64

NURSERY_BYTES = 2**28  # reserved, but touched only as far as a step needs
SLACK_BYTES = 2**24  # past the limit, for the small blocks that are allocated between two checks of it
DEEPEST_RECURSION = 900  # Python's own limit is 1000
STACK_BYTES = 2**18

STRING_HASH, STRING_LENGTH, STRING_TEXT = 0, 8, 16  # offsets. A character takes 4 bytes.
