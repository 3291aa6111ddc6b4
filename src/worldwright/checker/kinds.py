"""Every kind of finding: its severity, why it hurts and how to mend it."""

import importlib.resources
import tomllib
from typing import Literal, NamedTuple

Severity = Literal["error", "warning", "note"]


class Kind(NamedTuple):
    severity: Severity  # the usual one; weaker evidence may lower it
    why: str
    mend: str


_TABLE = (importlib.resources.files("worldwright.checker") / "kinds.toml").read_text("utf-8")
KINDS = {name: Kind(**entry) for name, entry in tomllib.loads(_TABLE).items()}
