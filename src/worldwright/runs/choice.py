"""Which agent suits an environment that has not been batched yet."""

from typing import Any

from worldwright.agents.loop import task_of
from worldwright.batching.batch import borrowed_batch, factory_of
from worldwright.runs._origin import origin_of
from worldwright.sources.requirements import choose_agent


def described(env: Any, env_args: dict[str, Any] | None) -> tuple[str, str, str]:
    """The environment's name, the agent that training would choose for it, and why."""
    with borrowed_batch(factory_of(env, **env_args) if env_args else env, 1, workers=0) as envs:
        return origin_of(env, env_args or {}, envs.env)[0], *choose_agent(task_of(envs))
