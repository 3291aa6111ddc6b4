"""A family's file: a robot, slots for objects, and regions."""

import re
from pathlib import Path
from typing import NamedTuple

from worldwright.core.toml_table import Table

ROBOT = "robot"
MAX_SLOTS, MAX_REGIONS = 32, 256
SHIPPED = Path(__file__).parents[1] / "tabletop"
_KEYS = ("schema", "family", "robot", "gripper_site", "horizon", "control_hz", "park", "slots", "regions")
_BASE_KEYS = ("base_pos", "base_qpos", "base_qpos_jitter")
_SLOT_KEYS = {"static": ("pos", "yaw"), "free": ("bottom", "top", "radius")}


class Slot(NamedTuple):
    asset: Path
    free: bool
    rgba: tuple[float, ...]  # empty to keep the asset's own colours
    pos: tuple[float, ...] = (0.0, 0.0, 0.0)
    yaw: float = 0.0
    bottom: float = 0.0  # this and `top` are heights above the body's origin
    top: float = 0.0
    radius: float = 0.0


class Region(NamedTuple):
    site: str
    rect: tuple[float, ...]  # xmin, ymin, xmax, ymax, from the site
    half_height: float
    turns: bool  # with its site
    contact: str  # a slot that an object in it must touch, or ''


class Family(NamedTuple):
    source: Table
    name: str
    robot: Slot
    horizon: int
    control_hz: float
    park: tuple[float, ...]
    slots: dict[str, Slot]
    regions: dict[str, Region]


def family_of(task: Table, given: str | Path | None) -> Family:
    """The family that a task names: in the file `given`, or else near the task, or else one of ours."""
    name, folder = task.text("family"), task.file.parent
    if not re.fullmatch(r"[\w-]{1,100}", name):
        raise task.error("family", f"is {name!r:.80}, but must be a family's name, without a folder or a suffix.")
    folders = [folder / "families", folder.absolute().parent / "families", folder, SHIPPED / "families"]
    files = [Path(given).expanduser()] if given else [place / f"{name}.toml" for place in folders]
    files = [file for file in files if file.resolve() != task.file.resolve()]
    if not (found := [file for file in files if file.is_file()]):
        raise task.error("family", f"is {name!r}, whose file is missing. Looked for: {', '.join(map(str, files))}.")
    if (family := read_family(found[0])).name != name:
        raise task.error("family", f"is {name!r}, but {found[0]} holds the family {family.name!r}.")
    return family


def read_family(file: Path) -> Family:
    table = Table.read(file)
    table.allow(*_KEYS, *_BASE_KEYS)
    slots, regions = table.table("slots"), table.table("regions")
    for key, entries, most in (("slots", slots, MAX_SLOTS), ("regions", regions, MAX_REGIONS)):
        if len(entries.values) > most:
            raise table.error(key, f"has {len(entries.values)} entries, but the limit is {most}.")
        for name in entries.values:
            if not name.isidentifier() or name in (ROBOT, "world"):
                raise entries.error(name, "needs another name: letters, digits and _, but not robot or world.")
    if both := [name for name in regions.values if name in slots]:
        raise regions.error(both[0], "is the name of a slot too, so a goal could mean either. Rename one of them.")
    horizon = table.whole("horizon", table.number("horizon"), 1, 10**6)
    return Family(
        source=table,
        name=table.text("family"),
        robot=Slot(_asset(table, "robot"), False, (), table.numbers("base_pos", 3, (0, 0, 0))),
        horizon=horizon,
        control_hz=table.number("control_hz", least=0.1),
        park=table.numbers("park", 3, (10, 0, 50)),
        slots={name: _slot(slots.table(name)) for name in slots.values},
        regions={name: _region(regions.table(name), list(slots.values)) for name in regions.values},
    )


def _slot(entry: Table) -> Slot:
    entry.allow("kind", "asset", "rgba", *_SLOT_KEYS["static"], *_SLOT_KEYS["free"])
    kind = entry.choice("kind", _SLOT_KEYS, "a kind of slot")
    slot = Slot(_asset(entry, "asset"), kind == "free", entry.numbers("rgba", 4, ()))
    for key in _SLOT_KEYS["static" if slot.free else "free"]:
        if key in entry:
            why = "each task places it" if slot.free else "it is never placed"
            raise entry.error(key, f"does not apply to a {kind} slot, since {why}. Remove it.")
    if not slot.free:
        return slot._replace(pos=entry.numbers("pos", 3), yaw=entry.number("yaw", 0))
    bottom = entry.number("bottom")
    return slot._replace(bottom=bottom, top=entry.number("top", least=bottom), radius=entry.number("radius", least=0))


def _region(entry: Table, slots: list[str]) -> Region:
    entry.allow("site", "rect", "half_height", "kind", "contact")
    rect, turns = entry.numbers("rect", 4), entry.choice("kind", ("rect", "box"), "a kind of region", "rect") == "box"
    if rect[0] > rect[2] or rect[1] > rect[3]:
        raise entry.error("rect", f"is {list(rect)}, but its order is xmin, ymin, xmax, ymax.")
    if "contact" in entry and not turns:
        raise entry.error("contact", 'applies only to a region of kind = "box".')
    half_height = entry.number("half_height", 0.12, least=0)
    return Region(entry.text("site"), rect, half_height, turns, entry.choice("contact", slots, "a slot", ""))


def _asset(entry: Table, key: str) -> Path:
    """A file beside the family, or beside its folder."""
    name, folder = entry.text(key).replace("\\", "/"), entry.file.absolute().parent
    files = [folder / name, folder.parent / name]
    if not (found := [file for file in files if file.is_file()]):
        raise entry.error(key, f"names a file that is missing. Looked for: {', '.join(map(str, files))}.")
    return found[0]
