"""The TOML files that users write."""

import tomllib
from pathlib import Path
from typing import Any

from worldwright.core._errors import UsageError

LARGEST_FILE = 2**20


def read_toml(path: Path) -> dict[str, Any]:
    """A TOML file's contents. Its top-level keys may be written with hyphens, as flags are."""
    try:
        with path.expanduser().open("rb") as file:
            data = file.read(LARGEST_FILE + 1)
        if len(data) > LARGEST_FILE:
            raise UsageError(f"{path} is larger than the limit of 1 MiB. Is it the right file?")
        table = tomllib.loads(data.decode("utf-8-sig"))
    except OSError as error:
        raise UsageError(f"{path} cannot be read: {error.strerror}.") from None
    except UnicodeDecodeError:
        raise UsageError(f"{path} is not UTF-8 text. Save it as UTF-8, which TOML requires.") from None
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        raise UsageError(f"{path} is not valid TOML: {error}.") from None
    options = {key.replace("-", "_"): value for key, value in table.items()}
    if len(options) < len(table):
        raise UsageError(f"{path} gives one key twice, with a hyphen and with an underscore. Remove one.")
    return options
