"""A compiled MJCF model, which is compared and hashed by its content."""

import dataclasses
import hashlib
import re
from collections.abc import Mapping
from pathlib import Path

import mujoco
import numpy as np
from numpy.typing import ArrayLike

from worldwright.core.errors import UsageError
from worldwright.core.files import LARGEST_DATA, read_text

_TEXT_NAME = "the MJCF text"


@dataclasses.dataclass(init=False, repr=False, unsafe_hash=True)
class ModelDefFromXML:
    """A MuJoCo model. Two that compile to the same thing are equal, and share compilations.

    Args:
        source: the path of an MJCF file, MJCF text, or a `mujoco.MjSpec`.
        folder: where the includes and meshes of text are looked for. By default, the working directory.

    `mj_model` is the compiled `mujoco.MjModel`. Read it, but change constants in `reset_model`.
    """

    _digest: str

    def __init__(self, source: "str | Path | mujoco.MjSpec", *, folder: str | Path = ".") -> None:
        if isinstance(source, mujoco.MjSpec):
            spec, self.name = source, source.modelname
        else:
            spec, self.name = read_spec(source, Path(folder))
        self.mj_model = compiled(spec, self.name)
        saved = np.zeros(mujoco.mj_sizeModel(self.mj_model), np.uint8)
        mujoco.mj_saveModel(self.mj_model, None, saved)
        self._digest = hashlib.sha256(saved.data).hexdigest()

    def __repr__(self) -> str:
        return f"<model {self._digest[:8]} from {self.name}>"


def read_spec(source: str | Path, folder: Path = Path()) -> tuple[mujoco.MjSpec, str]:
    """The parsed MJCF of a file or of text, and what to call it in messages."""
    if not isinstance(source, str | Path):
        raise UsageError(f"A model is the path of an MJCF file, or MJCF text, but this is {source!r:.80}.")
    if isinstance(source, str) and "<" in source:
        # Text stands in for a file in `folder`, so that what it names is found from there.
        name, path = _TEXT_NAME, folder.expanduser().resolve() / "worldwright-text.xml"
        text = source.lstrip().encode()
    else:
        name, path = str(source), Path(source).expanduser().absolute()
        text = read_text(path, LARGEST_DATA).encode()
    try:
        path = path.with_suffix(".xml")  # MuJoCo chooses its parser by the suffix
        return mujoco.MjSpec.from_file(str(path), {str(path): text}), name
    except ValueError as error:
        raise UsageError(f"{name} is not valid MJCF: {_one_line(error)}.") from None


def compiled(spec: mujoco.MjSpec, name: str) -> mujoco.MjModel:
    """`spec` as a model, or an error that names its file."""
    try:
        return spec.compile()
    except ValueError as error:
        raise UsageError(_missing_asset(spec, name, error) or f"{name} does not compile: {_one_line(error)}.") from None


def set_constants(model: mujoco.MjModel, data: mujoco.MjData, changes: Mapping[str, ArrayLike]) -> None:
    """Write a row's constants into `model`, with those that follow from them. `data` is overwritten."""
    for name, value in changes.items():
        owner, name = (model.opt, name.removeprefix("opt.")) if name.startswith("opt.") else (model, name)
        setattr(owner, name, np.reshape(value, np.shape(getattr(owner, name))))
    mujoco.mj_setConst(model, data)


def _missing_asset(spec: mujoco.MjSpec, name: str, error: ValueError) -> str | None:
    """MuJoCo gives the name of a file that it cannot open, but not who asked for it."""
    if not (missing := re.search(r"Error opening file '(.*)'", str(error))):
        return None
    kinds = {"mesh": spec.meshes, "texture": spec.textures, "hfield": spec.hfields, "skin": spec.skins}
    for kind, assets in kinds.items():
        for asset in assets:
            if asset.file and missing[1].endswith(Path(asset.file).name):
                return (
                    f"{name}: the <{kind}> {asset.name!r}{f' on {asset.info}' if asset.info else ''} needs the file "
                    f"{Path(spec.modelfiledir, missing[1])}, which cannot be opened. Paths start from the model's "
                    "folder, and then from the compiler's meshdir, texturedir or assetdir."
                )
    return None


def _one_line(error: Exception) -> str:
    return "; ".join(line.strip(" .") for line in str(error).removeprefix("Error: ").splitlines() if line.strip())
