"""One stateful environment in a worker process. It imports no JAX."""

from collections.abc import Callable
from typing import Any

from worldwright.batching.hosted._workers import Worker


class Remote:
    """The environment that `build` makes, in a fresh interpreter."""

    def __init__(self, build: Callable[[], Any]) -> None:
        self._worker, self._open = Worker([build], range(1)), True

    def ask(self, question: Callable[..., Any], *arguments: Any) -> Any:
        """What `question(env, *arguments)` gives there."""
        self._worker.request("ask_first", question, *arguments)
        return self._worker.reply()

    def close(self) -> None:
        if self._open:
            self._open = False
            self._worker.close()
