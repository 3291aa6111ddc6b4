"""`worldwright new`: a small working environment to edit, with its test."""

import importlib.resources
import keyword
import math
import os
import re
import string
from pathlib import Path

from worldwright.core.errors import UsageError, suggest

_TEMPLATES = importlib.resources.files("worldwright.runs.starters")
_WALKING_PACES = (0.25, 0.5)  # of the square root of gravity times height


def styles() -> list[str]:
    """The kinds of starter. Each is a pair of files in `starters`: STYLE.txt and STYLE.test.txt.

    One that starts from a model has a third, STYLE.xml, for users who bring none, and STYLE.fixed.txt for a
    robot that cannot travel.
    """
    return sorted(file.name.removesuffix(".test.txt") for file in _TEMPLATES.iterdir() if ".test." in file.name)


def write_starter(path: Path, style: str, model: Path | None = None) -> list[Path]:
    """Write an environment, its test and perhaps a model, and give their paths. Nothing is ever overwritten."""
    if style not in styles():
        raise UsageError(f"There is no style {style!r}.{suggest(style, styles())} The styles: {', '.join(styles())}.")
    if path.suffix.lower() in (".xml", ".urdf") and model is None:
        path, model = path.with_suffix(".py"), path
    takes_model = (_TEMPLATES / f"{style}.xml").is_file()
    if model and not takes_model:
        raise UsageError(f"The style {style!r} takes no model. For {model}, add --style mjcf.")
    if model and not model.is_file():
        raise UsageError(f"There is no model file {model}.")
    if path.suffix != ".py":
        path = path.parent / f"{path.name}.py"
    test = path.with_name(f"test_{path.stem.replace('.', '_')}.py")
    targets = {path: f"{style}.txt", test: f"{style}.test.txt"}
    if model is None and takes_model:
        model = path.with_suffix(".xml")
        if not model.is_file():
            targets[model] = f"{style}.xml"
    for target in targets:
        if target.exists():
            raise UsageError(f"{target} already exists. Choose another name, or remove it first.")
    name = "".join(word[:1].upper() + word[1:] for word in re.split(r"[\W_]+", path.stem))
    if not name.isidentifier() or keyword.iskeyword(name) or name in ("World", "Canvas", "NamedTuple", "Path"):
        name = "MyEnv"
    speeds = None
    if model:
        from worldwright.envs.physics3d import load_robot  # MuJoCo is optional

        with importlib.resources.as_file(_TEMPLATES / f"{style}.xml") as ours:
            robot = load_robot(ours if model in targets else model)
        speeds = tuple(float(f"{share * math.sqrt(9.81 * robot.height):.2g}") for share in _WALKING_PACES)
        targets[path] = targets[path] if robot.is_mobile else f"{style}.fixed.txt"
    path.parent.mkdir(parents=True, exist_ok=True)
    to_model = model and Path(os.path.relpath(model.resolve(), path.parent.resolve())).as_posix()
    for target, template in targets.items():
        text = string.Template((_TEMPLATES / template).read_text("utf-8"))
        target.write_text(
            text.substitute(name=name, file=repr(path.name), model=repr(to_model), speeds=speeds), "utf-8"
        )
    return list(targets)
