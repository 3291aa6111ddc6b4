"""`worldwright new`: a small working environment to edit, with its test."""

import importlib.resources
import keyword
import re
import string
from pathlib import Path

from worldwright.core._errors import UsageError, suggest

_TEMPLATES = importlib.resources.files("worldwright.runs") / "starters"


def styles() -> list[str]:
    """The kinds of starter. Each is a pair of files in `starters`: STYLE.txt and STYLE.test.txt."""
    return sorted(file.name.removesuffix(".test.txt") for file in _TEMPLATES.iterdir() if ".test." in file.name)


def write_starter(path: Path, style: str) -> tuple[Path, Path]:
    """Write an environment and its test, and give their paths. Nothing is ever overwritten."""
    if style not in styles():
        raise UsageError(f"There is no style {style!r}.{suggest(style, styles())} The styles: {', '.join(styles())}.")
    if path.suffix != ".py":
        path = path.parent / f"{path.name}.py"
    test = path.with_name(f"test_{re.sub(r'[.]', '_', path.stem)}.py")
    for target in (path, test):
        if target.exists():
            raise UsageError(f"{target} already exists. Choose another name, or remove it first.")
    name = "".join(word[:1].upper() + word[1:] for word in re.split(r"[\W_]+", path.stem))
    if not name.isidentifier() or keyword.iskeyword(name) or name in ("World", "Canvas", "NamedTuple"):
        name = "MyEnv"
    path.parent.mkdir(parents=True, exist_ok=True)
    for target, template in ((path, f"{style}.txt"), (test, f"{style}.test.txt")):
        text = string.Template((_TEMPLATES / template).read_text("utf-8")).substitute(name=name, file=repr(path.name))
        target.write_text(text, "utf-8")
    return path, test
