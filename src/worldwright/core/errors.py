"""Errors that a user can mend. Each is also the built-in exception that a caller would expect."""

import difflib
from collections.abc import Iterable


class WorldwrightError(Exception):
    """Something that you can put right; the message says what, where and how."""


class UsageError(WorldwrightError, ValueError):
    """An argument, setting or file is not acceptable."""


class ContractError(WorldwrightError, TypeError, ValueError):
    """An environment or kernel breaks the contract: a wrong type, shape or value."""


class RunError(WorldwrightError, RuntimeError):
    """Work that had started could not go on."""


def suggest(name: str, known: Iterable[str]) -> str:
    """A sentence offering the known names nearest to `name`, with a leading space, or ''."""
    folded = {candidate.casefold(): candidate for candidate in known}
    near = difflib.get_close_matches(name.casefold(), folded, n=3, cutoff=0.6)
    return f" Did you mean {' or '.join(repr(folded[match]) for match in near)}?" if near else ""
