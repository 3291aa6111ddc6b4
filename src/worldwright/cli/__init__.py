"""The `worldwright` command."""

from worldwright.cli._main import main

__all__ = ["main"]
