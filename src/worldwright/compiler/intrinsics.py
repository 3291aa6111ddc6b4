"""The primitives that the library is written with. These are declarations: `front/_intrinsics.py` compiles them."""

from typing import Any, NoReturn


def _intrinsic(*args: Any) -> NoReturn:
    raise NotImplementedError("Only the compiler calls this.")


def new(cls: type[Any]) -> Any:
    """A container with its fields at 0, or an instance of a user's class without attributes."""
    _intrinsic()


def make(cls: type[Any], *fields: Any) -> Any:
    """A record."""
    _intrinsic()


def fields(record: Any) -> Any:
    """A record's fields, as a tuple."""
    _intrinsic()


def slots(count: int) -> Any:
    """A block of empty slots."""
    _intrinsic()


def raw(size: int) -> Any:
    """A block of so many bytes, which are not cleared."""
    _intrinsic()


def size_of(block: Any) -> int:
    """A block's size in bytes. A slot has 16."""
    _intrinsic()


def read(owner: Any, name: Any, block: Any, index: int) -> Any:
    """The value in a slot. Its type is that of the container `owner`'s contents of this constant name."""
    _intrinsic()


def write(owner: Any, name: Any, block: Any, index: int, value: Any) -> None:
    """Put a value in a slot, and its type among `owner`'s contents."""
    _intrinsic()


def read_keyed(owner: Any, key: Any, block: Any, index: int) -> Any:
    """As `read`, for a dict's value. Each key that is a known string has a type of its own."""
    _intrinsic()


def write_keyed(owner: Any, key: Any, block: Any, index: int, value: Any) -> None:
    _intrinsic()


def inherit(owner: Any, source: Any) -> None:
    """Let `owner` hold whatever `source` holds, so that slots can be moved from the one to the other."""
    _intrinsic()


def move(block: Any, index: int, source: Any, source_index: int) -> None:
    """Copy a slot, whatever it holds. `block` must be `writable`."""
    _intrinsic()


def erase(block: Any, index: int) -> None:
    """Empty a slot."""
    _intrinsic()


def is_empty(block: Any, index: int) -> bool:
    _intrinsic()


def clone(value: Any) -> Any:
    """A shallow copy of an object, a container's fields, or a block of bytes."""
    _intrinsic()


def copy_bytes(target: Any, offset: int, source: Any, source_offset: int, size: int) -> None:
    """Between blocks or addresses, which may overlap. Slots may be copied so only into a block that is new."""
    _intrinsic()


def zero(block: Any) -> Any:
    """Clear a block, and give it back."""
    _intrinsic()


def writable(block: Any) -> None:
    """Leave if rows share this block, or this container."""
    _intrinsic()


def load(kind: Any, block: Any, offset: int) -> Any:
    """The number of this class at a byte offset in a block, or from an address that is given as an int."""
    _intrinsic()


def store(block: Any, offset: int, number: Any) -> None:
    """The inverse of `load`. Python's int and float take 8 bytes."""
    _intrinsic()


def address(block: Any) -> int:
    """Where a block's bytes lie, until the step ends."""
    _intrinsic()


def block_of(value: Any) -> Any:
    """The block that holds a string, a tuple or an object."""
    _intrinsic()


def string_of(block: Any) -> str:
    _intrinsic()


def tuple_of(block: Any, owner: Any) -> Any:
    """A block of slots as a tuple, whose items are like the "item"s of the container `owner`."""
    _intrinsic()


def prefetch(address: int) -> None:
    """Begin to bring a line of memory into the cache."""
    _intrinsic()


def fetch_add(address: int, amount: int) -> int:
    """Add to a word atomically, and give what it held."""
    _intrinsic()


def tuple_item(items: Any, index: int) -> Any:
    """An item of a tuple, at an index that has been checked."""
    _intrinsic()


def cast(kind: Any, number: Any) -> Any:
    """`number` as another class of number, as C converts it."""
    _intrinsic()


def fitted(kind: Any, number: Any) -> Any:
    """As `cast`, but it raises OverflowError where NumPy would for one of Python's integers."""
    _intrinsic()


def bits_as(kind: Any, number: Any) -> Any:
    """The number of another class that has the same bits."""
    _intrinsic()


def decayed(value: Any) -> Any:
    """The int, float or str that an instance of a subclass stands for. Any other value is given back."""
    _intrinsic()


def call_c(function: Any, result: Any, *arguments: Any) -> Any:
    """Call a `Symbol` or one of LLVM's intrinsics by name. `result` is a class of number, or None."""
    _intrinsic()


def fold(function: Any, *arguments: Any) -> Any:
    """Run a Python function while compiling, for each value that the arguments can have. They must be constants."""
    _intrinsic()


def from_type(function: Any, value: Any, *arguments: Any) -> Any:
    """As `fold`, but `function` is given an outline of `value`'s type: a tuple with an entry for each alternative.

    An entry is ("fields", outline, ...) for a tuple of known length, ("items", outline) for another sequence,
    or a class.
    """
    _intrinsic()


def model_of(value: Any) -> Any:
    """The library's class for a value."""
    _intrinsic()


def keyword_names(keywords: Any) -> Any:
    _intrinsic()


def attribute_names(obj: Any) -> Any:
    """Every attribute that an instance of its class may have, as a constant tuple."""
    _intrinsic()


def own_attribute(obj: Any, name: str, default: Any) -> Any:
    """What the instance itself holds under a name, whatever its class defines."""
    _intrinsic()


def block_at(address: int) -> Any:
    """The block whose header is at an address. It is outside the heap, so it must not be stored."""
    _intrinsic()


def typed(block: Any, like: Any) -> Any:
    """The object or container in a block, which has the same type as `like`."""
    _intrinsic()


def alike(value: Any, other: Any) -> Any:
    """`value`, after its type and `other`'s have been made one."""
    _intrinsic()


def forget(value: Any) -> Any:
    """`value`, without what its type says of which constant or string it is."""
    _intrinsic()


def exchange(block: Any, index: int, other: int) -> None:
    """Swap two slots."""
    _intrinsic()


def keywords_of(names: Any, values: Any) -> Any:
    """Keyword arguments, from a tuple of known strings and one of values."""
    _intrinsic()


def is_instance(value: Any) -> bool:
    """Whether it is an instance of a user's class, with attributes of its own."""
    _intrinsic()


def is_mutable(value: Any) -> bool:
    """Whether it is such an instance, or a container."""
    _intrinsic()


def is_opaque(value: Any) -> bool:
    """Whether it is a Python object that compiled code can only pass along. Its payload is its address."""
    _intrinsic()


def is_generator(value: Any) -> bool:
    _intrinsic()


def is_label(value: Any) -> bool:
    """Whether it is one of a few strings that are known while compiling, so that `fold` can take it."""
    _intrinsic()


def defines(value: Any, name: str) -> bool:
    """Whether a value's class, or its model, has this member."""
    _intrinsic()


def rarely(case: str) -> None:
    """Leave here, unless an earlier build did so for this case: what follows is costly to compile."""
    _intrinsic()


def is_constant(value: Any) -> bool:
    _intrinsic()


def is_fixed(value: Any) -> bool:
    """Whether it is a tuple whose length is known while compiling."""
    _intrinsic()


def each(function: Any, *tuples: Any) -> Any:
    """`tuple(map(function, *tuples))`, for tuples of known length."""
    _intrinsic()


def scratch() -> int:
    """The address of 256 bytes of the running thread's own, for the arguments of a C function."""
    _intrinsic()


def root() -> Any:
    """The object at the root of the running row's heap."""
    _intrinsic()


def outside(reason: str) -> NoReturn:
    """As `leave`, and decline the environment if its `step` can come here."""
    _intrinsic()


def leave(reason: str) -> NoReturn:
    """Hand this step to the interpreter. `reason` completes "This line ...", and is a constant."""
    _intrinsic()
