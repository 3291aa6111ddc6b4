"""What each hook of a `ww.Env` is called and takes, and the slips that authors make with them."""

import difflib
import dis
import inspect
from collections.abc import Iterator
from types import CodeType
from typing import Any

PARAMETERS = {
    "initial": ("key",),
    "transition": ("world", "action", "key"),
    "observe": ("world",),
    "reward": ("world", "action", "next_world"),
    "terminal": ("world",),
    "step": ("state", "action"),
    "info": ("world", "action", "next_world"),
    "restart": ("world", "key"),
    "alive": ("world",),
    "current_player": ("world",),
    "render": ("world",),
}
# Optional members, whose absence raises nothing, and what other libraries call them.
_OTHER_NAMES = {
    "terminal": ("done", "is_done", "get_done", "is_terminal", "is_terminated", "terminated", "is_over", "game_over"),
    "max_steps": ("max_episode_steps", "max_episode_length", "max_steps_in_episode", "time_limit", "episode_length"),
    "info": ("get_info", "_get_info"),
    "render": ("draw",),
    "restart": (),
    "current_player": (),
}


def signature(name: str) -> str:
    return f"{name}({', '.join(('self', *PARAMETERS[name]))})"


def wrong_arguments(env: Any, name: str) -> str | None:
    """What is wrong with the arguments of the hook `name`, if anything."""
    if not inspect.ismethod(method := getattr(env, name, None)) or not inspect.isfunction(method.__func__):
        return None
    own = inspect.signature(method.__func__, follow_wrapped=False)
    try:
        own.bind(env, *PARAMETERS[name])
    except TypeError:
        hint = ". The hook that gives the next world is " + signature("transition") if name == "step" else ""
        return f"{type(env).__name__}.{name} takes ({', '.join(own.parameters)}), but must be {signature(name)}{hint}."
    return None


def misnamed(env: Any, base: type) -> Iterator[tuple[str, str]]:
    """Pairs of a member that nothing reads, and the absent optional member of `base` that it seems meant for."""
    owners = [*(vars(cls) for cls in reversed(type(env).__mro__) if cls not in base.__mro__), vars(env)]
    members = {name: member for owner in owners for name, member in owner.items()}
    codes = [_code_of(member) for owner in owners for member in owner.values()]
    for wanted, others in _OTHER_NAMES.items():
        if wanted not in members and (hasattr(base, wanted) or not hasattr(env, wanted)):
            for name in [*others, *difflib.get_close_matches(wanted, members, cutoff=0.85)]:
                fits = name in members and callable(members[name]) == (wanted in PARAMETERS)
                if fits and not any(name in _names_read(code) for code in codes):
                    yield name, wanted


def _code_of(member: Any) -> CodeType | None:
    function = getattr(member, "fget", None) or getattr(member, "func", None) or member
    return getattr(inspect.unwrap(function), "__code__", None) if callable(function) else None


def _names_read(code: CodeType | None) -> Iterator[str]:
    if code:
        yield from (op.argval for op in dis.get_instructions(code) if op.opname in ("LOAD_ATTR", "LOAD_METHOD"))
        for inner in code.co_consts:
            yield from _names_read(inner if isinstance(inner, CodeType) else None)
