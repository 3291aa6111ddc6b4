"""A compiled MJCF model, which is compared and hashed by its content."""

import dataclasses
import hashlib
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Self

import mujoco
import numpy as np
from numpy.typing import ArrayLike

from worldwright.core.errors import UsageError
from worldwright.core.files import LARGEST_DATA, read_text
from worldwright.envs.physics3d.robots import parts, poses

_URDF = re.compile(rb"(?:\s|<\?.*?\?>|<!--.*?-->)*+<robot\b", re.DOTALL)
_TEXT_NAME = "the MJCF text"


@dataclasses.dataclass(init=False, repr=False, unsafe_hash=True)
class ModelDefFromXML:
    """A MuJoCo model. Two that compile to the same thing are equal, and share compilations.

    Args:
        source: the path of an MJCF file, MJCF text, or a `mujoco.MjSpec`.
        folder: where the includes and meshes of text are looked for. By default, the working directory.
        name: what messages call an `MjSpec`.

    `mj_model` is the compiled `mujoco.MjModel`. Read it, but change constants in `reset_model`.
    """

    _digest: str

    def __init__(self, source: "str | Path | mujoco.MjSpec", *, folder: str | Path = ".", name: str = "") -> None:
        if isinstance(source, mujoco.MjSpec):
            spec, self.name, self._is_urdf = source, name or source.modelname, False
        else:
            (spec, self.name), self._is_urdf = read_spec(source, Path(folder)), is_urdf(source)
        self.mj_model = compiled(spec, self.name)
        saved = np.zeros(mujoco.mj_sizeModel(self.mj_model), np.uint8)
        mujoco.mj_saveModel(self.mj_model, None, saved)
        self._digest = hashlib.sha256(saved.data).hexdigest()

    @classmethod
    def from_urdf(cls, path: str | Path, *, free: bool | None = None) -> Self:
        """A URDF with a motor on each joint. If it is `free` it also gets a free joint, and a floor at its feet.

        By default it is free unless a link named "world" holds it, or it is one chain of joints, as an arm is.
        """
        spec = urdf_spec(path, free)
        model = compiled(spec, str(path))
        if (model.jnt_type == mujoco.mjtJoint.mjJNT_FREE).any():
            parts.add_floor(spec, model)
            model = compiled(spec, str(path))
            data = poses.posed(model, model.qpos0)
            parts.exclude_overlaps(spec, model, data)
            spec.worldbody.first_body().pos[2] -= poses.clearance(model, data, 1) or 0.0
        loaded = cls(spec, name=str(path))
        loaded._is_urdf = True
        return loaded

    def __repr__(self) -> str:
        return f"<model {self._digest[:8]} from {self.name}>"


def read_spec(source: str | Path, folder: Path = Path()) -> tuple[mujoco.MjSpec, str]:
    """The parsed MJCF of a file or of text, and what to call it in messages."""
    if not isinstance(source, str | Path):
        raise UsageError(f"A model is the path of an MJCF file, or MJCF text, but this is {source!r:.80}.")
    if isinstance(source, str) and "<" in source:
        # Text stands in for a file in `folder`, so that what it names is found from there.
        name, folder, text = _TEXT_NAME, folder.expanduser().resolve(), source.lstrip().encode()
    else:
        file = Path(source).expanduser().absolute()
        name, folder, text = str(source), file.parent, read_text(file, LARGEST_DATA).encode()
    # MuJoCo chooses its parser by the suffix, and would take any include of the same base name for this text.
    path = folder / "worldwright-text.xml"
    _keep_log_off_disk()
    try:
        return mujoco.MjSpec.from_file(str(path), {str(path): text}), name
    except ValueError as error:
        language = "URDF" if _URDF.match(text) else "MJCF"
        cause = _one_line(error).replace(str(path), name)
        raise UsageError(
            f"{name} is not valid {language}: {cause}.{_inertia_cure(error, language == 'URDF')}"
        ) from None


def is_urdf(source: str | Path) -> bool:
    """Whether a file or a text, which `read_spec` has read, is a URDF."""
    text = source if isinstance(source, str) and "<" in source else read_text(Path(source).expanduser(), LARGEST_DATA)
    return bool(_URDF.match(text.encode()))


def urdf_spec(path: str | Path, free: bool | None) -> mujoco.MjSpec:
    """A URDF with its motors, and with a free joint as `ModelDefFromXML.from_urdf` says."""
    spec, name = read_spec(path)
    if not is_urdf(path):
        raise UsageError(f"{name} is not a URDF. Load MJCF with ModelDefFromXML(path).")
    for mesh in spec.meshes:
        mesh.file = _ros_path(mesh.file, Path(spec.modelfiledir, spec.meshdir))
    if free is None:
        model = compiled(spec.copy(), name)
        is_chain = len(set(model.body_parentid[1:].tolist())) == model.nbody - 1
        bolted = re.search(r"""<link\s+name\s*=\s*["']world["']""", read_text(Path(path).expanduser(), LARGEST_DATA))
        free = not (is_chain or bolted)
    parts.complete_urdf(spec, free)
    return spec


def _ros_path(file: str, folder: Path) -> str:
    """The file that "package://name/meshes/leg.stl" means, if it is in a folder above the URDF or beside it."""
    if not (named := re.fullmatch(r"(?:package|file)://(.+)", file)):
        return file
    steps = Path(named[1]).parts
    places = (
        base.joinpath(*steps[skip:]) for skip in range(len(steps)) for base in (folder, *folder.resolve().parents)
    )
    return str(next((place for place in places if place.is_file()), steps[-1]))


def compiled(spec: mujoco.MjSpec, name: str) -> mujoco.MjModel:
    """`spec` as a model, or an error that names its file."""
    _keep_log_off_disk()
    try:
        return spec.compile()
    except ValueError as error:
        cure = _inertia_cure(error, Path(name).suffix.lower() == ".urdf")
        raise UsageError(
            _missing_asset(spec, name, error) or f"{name} does not compile: {_one_line(error)}.{cure}"
        ) from None


def set_constants(model: mujoco.MjModel, data: mujoco.MjData, changes: Mapping[str, ArrayLike]) -> None:
    """Write a row's constants into `model`, with those that follow from them. `data` is overwritten."""
    for name, value in changes.items():
        owner, name = (model.opt, name.removeprefix("opt.")) if name.startswith("opt.") else (model, name)
        setattr(owner, name, np.reshape(value, np.shape(getattr(owner, name))))
    mujoco.mj_setConst(model, data)


def _keep_log_off_disk() -> None:
    """MuJoCo prints its warnings, and by default also writes them to the working directory. A chosen file stays."""
    if (log := mujoco.MjLogConfig.get()).logto_file and log.logfile == "MUJOCO_LOG.TXT":
        log.logto_file = False
        log.set()


def _inertia_cure(error: Exception, urdf: bool) -> str:
    if "inertia" not in str(error):
        return ""
    if "A + B" not in str(error):
        form = (
            '<mass value="1"/> and an <inertia> with positive ixx, iyy and izz, and small products'
            if urdf
            else "mass and diaginertia above 0, or give the body a <geom>"
        )
        return f" Give its <inertial> {'a ' * urdf}{form}."
    place = (
        '<mujoco><compiler balanceinertia="true"/></mujoco> inside <robot>'
        if urdf
        else '<compiler balanceinertia="true"/> inside <mujoco>'
    )
    return f" No solid has such an inertia. Correct its <inertial>, or add {place}."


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
                    f"{Path(spec.modelfiledir, missing[1])}, which cannot be opened. Put it there, or correct its "
                    "path, which starts from the model's folder and then from any meshdir, texturedir or assetdir."
                )
    return None


def _one_line(error: Exception) -> str:
    return "; ".join(line.strip(" .") for line in str(error).removeprefix("Error: ").splitlines() if line.strip())
