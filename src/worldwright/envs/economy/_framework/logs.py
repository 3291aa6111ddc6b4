"""Dense logs as plain data, and as files."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import lz4.frame
import numpy as np

from worldwright.core.errors import UsageError
from worldwright.core.files import read_bytes, write_file


def plain(value: Any) -> Any:
    """A copy of `value` in JSON's types."""
    if isinstance(value, Mapping):
        return {str(key): plain(part) for key, part in value.items()}
    if isinstance(value, list | tuple | set):
        return [plain(part) for part in value]
    return value.tolist() if isinstance(value, np.ndarray | np.generic) else value


def logged_episode(source: Any) -> dict[str, Any]:
    """The dense log of an economy's last logged episode, or `source` if it is a dense log itself."""
    log = getattr(source, "previous_episode_dense_log", source)
    if not isinstance(log, dict) or not log.get("states"):
        raise UsageError(
            "There is no logged episode. Start one with reset(force_dense_logging=True), or set "
            "dense_log_frequency, and play it to its end."
        )
    return log


def save_episode_log(env: Any, path: str | Path, compression_level: int = 16) -> None:
    """Write an economy's last logged episode, as JSON in an LZ4 frame."""
    text = json.dumps(logged_episode(env))
    write_file(path, lz4.frame.compress(text.encode(), compression_level=compression_level))


def load_episode_log(path: str | Path) -> dict[str, Any]:
    """Read what `save_episode_log` wrote."""
    content = read_bytes(path, None)
    try:
        return json.loads(lz4.frame.decompress(content))
    except (RuntimeError, ValueError) as error:
        raise UsageError(f"{path} is not an episode log, which is JSON in an LZ4 frame: {error}") from None
