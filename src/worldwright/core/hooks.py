"""The table of hooks: what each takes and gives, and what a wrapper does with it. It imports no JAX."""

import difflib
import dis
import enum
import inspect
from collections.abc import Callable, Iterator
from types import CodeType
from typing import Any, Literal, NamedTuple


class Wrapping(enum.Enum):
    """What a wrapper does with a hook of the environment inside it."""

    PASSED = "passed on as it is"
    TRANSFORMED = "given the inner world and action, with its result mapped as a step's is"
    WITHDRAWN = "absent, since using it would leave the wrapper out"


class Hook(NamedTuple):
    """A method of an environment that the library calls."""

    parameters: tuple[str, ...]  # on a ww.Env; a stateful environment's method takes no world
    wrapping: Wrapping = Wrapping.TRANSFORMED
    gives: Literal["world", "observation", "reward", "mask", "info"] | None = None
    stateful: bool = False  # whether a stateful environment may have it too


_STEP, _GOAL = ("world", "action", "next_world"), ("achieved", "desired", "info")
# `Env.reset` and `Env.step` are built from these. Nothing else calls them.
BASIC_HOOKS = {
    "initial": Hook(("key",), gives="world"),
    "transition": Hook(("world", "action", "key"), gives="world"),
    "observe": Hook(("world",), gives="observation"),
    "reward": Hook(_STEP, gives="reward"),
    "terminal": Hook(("world",)),
}
OPTIONAL_HOOKS = {
    "info": Hook(_STEP, gives="info"),
    "action_masks": Hook(("world",), gives="mask", stateful=True),
    "restart": Hook(("world", "key"), gives="world"),
    "alive": Hook(("world",)),
    "global_state": Hook(("world",)),
    "render": Hook(("world",), stateful=True),
    "render_text": Hook(("world",), stateful=True),
    "current_player": Hook(("world",), stateful=True),
    "game_result": Hook(("world",), stateful=True),
    "observe_waiting": Hook(("world",), gives="observation"),
    "compute_reward": Hook(_GOAL, gives="reward", stateful=True),
    "compute_terminated": Hook(_GOAL, Wrapping.PASSED, stateful=True),
    "compute_truncated": Hook(_GOAL, Wrapping.PASSED, stateful=True),
    "find_faults": Hook(("seed",), Wrapping.PASSED, stateful=True),
    "make_batch": Hook(("n",), Wrapping.WITHDRAWN),
    "to_gymnasium": Hook(("render_mode",), Wrapping.WITHDRAWN),
}
HOOKS = BASIC_HOOKS | OPTIONAL_HOOKS
GOAL_HOOKS = ("compute_reward", "compute_terminated", "compute_truncated")
GOAL_KEYS = ("achieved_goal", "desired_goal")
PARAMETERS = {name: entry.parameters for name, entry in HOOKS.items()} | {"step": ("state", "action")}
# Optional members, whose absence raises nothing, and what other libraries call them.
_OTHER_NAMES = {
    "terminal": ("done", "is_done", "get_done", "is_terminal", "is_terminated", "terminated", "is_over", "game_over"),
    "max_steps": ("max_episode_steps", "max_episode_length", "max_steps_in_episode", "time_limit", "episode_length"),
    "info": ("get_info", "_get_info"),
    "render": ("draw",),
    "restart": (),
    "current_player": (),
}


def hook(env: Any, name: str) -> Any:
    """The method of this name on `env`, or else inside its Gymnasium wrappers and adapters, or None."""
    found: Callable[..., Any] | None = getattr(env, name, None)
    if not callable(found) and hasattr(type(env), "has_wrapper_attr") and env.has_wrapper_attr(name):
        found = env.get_wrapper_attr(name)
    return found if callable(found) else None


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
