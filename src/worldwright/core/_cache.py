"""The folder for what can be made again."""

import os
from pathlib import Path


def cache_folder() -> Path:
    """Where compiled programs and generated files are kept between runs."""
    default = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "worldwright")
    return Path(os.environ.get("WORLDWRIGHT_CACHE") or default)
