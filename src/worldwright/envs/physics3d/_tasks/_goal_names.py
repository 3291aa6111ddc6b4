"""From a parsed goal to its table: each name is looked up in the scene."""

import re
from collections.abc import Collection

import mujoco
import numpy as np

from worldwright.core.toml_table import LARGEST_NUMBER, unknown
from worldwright.envs.physics3d._tasks._family import Family
from worldwright.envs.physics3d._tasks._goal_text import GoalError, Term
from worldwright.envs.physics3d._tasks._goals import MAX_PREDICATES, Goal, Kind, Predicate
from worldwright.envs.physics3d._tasks._scene import Scene
from worldwright.envs.physics3d.data import names_of

_FORMS = {
    "In": "object, region",
    "AtRegion": "site, region",
    "On": "object, region or object",
    "Near": "a, b, distance",
    "Above": "a, b, height",
    "Upright": "object, tolerance",
    "Joint": "name, op, value",
    "Touching": "a, b",
    "Not": "goal",
    "And": "goal, goal",
    "Or": "goal, goal",
}
_COMPARISONS = {"lt": Kind.LT, "le": Kind.LE, "gt": Kind.GT, "ge": Kind.GE}
_NUMBER = re.compile(r"[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?")
_DTYPES = (*[np.int32] * 6, np.float32, bool)  # of a Predicate's fields


def scalar_joints(model: mujoco.MjModel) -> dict[str, int]:
    """The hinges and slides that have names, with their ids."""
    scalar = (int(mujoco.mjtJoint.mjJNT_HINGE), int(mujoco.mjtJoint.mjJNT_SLIDE))
    return {name: id for id, name in enumerate(names_of(model, "joint")) if name and model.jnt_type[id] in scalar}


def compile_goal(term: Term, family: Family, scene: Scene, active: Collection[int]) -> Goal:
    """The table of a goal, which may speak only of the `active` owners."""
    names, joins = _Names(family, scene, active), []
    leaves: list[Predicate] = []

    def add(term: Term, negated: bool) -> int:
        if term.text not in _FORMS:
            raise GoalError(term.column, unknown(term.text, _FORMS, "a predicate"))
        arguments, joining = term.arguments or (), term.text in ("And", "Or")
        if len(arguments) != _FORMS[term.text].count(",") + 1 and not (joining and len(arguments) > 2):
            form = f"{term.text}({_FORMS[term.text]})"
            raise GoalError(term.column, f"gives {term.text} {len(arguments)} arguments, but its form is {form}.")
        if term.text == "Not":
            return add(arguments[0], not negated)
        if joining:
            whole = add(arguments[0], negated)
            for argument in arguments[1:]:
                joins.append([(term.text == "Or") != negated, whole, add(argument, negated)])
                whole = MAX_PREDICATES + len(joins) - 1
            return whole
        if len(leaves) == MAX_PREDICATES:
            raise GoalError(term.column, f"has more predicates than the limit of {MAX_PREDICATES}.")
        if nested := [argument for argument in arguments if argument.arguments]:
            raise GoalError(nested[0].column, f"has a goal inside {term.text}. Only And, Or and Not take goals.")
        leaves.append(names.predicate(term.text, *arguments)._replace(negated=negated))
        return len(leaves) - 1

    add(term, False)
    columns = zip(*leaves, *[Predicate()] * (MAX_PREDICATES - len(leaves)), strict=True)
    table = np.array(joins + [[0, 0, 0]] * (MAX_PREDICATES - len(joins)), np.int32)
    return Goal(Predicate(*map(np.array, columns, _DTYPES)), table, np.array(len(joins), np.int32))


class _Names:
    def __init__(self, family: Family, scene: Scene, active: Collection[int]) -> None:
        mj, self._family, self._scene, self._active = scene.mj, family, scene, active
        self._owners = dict(zip(scene.owners, scene.roots.tolist(), strict=True))
        self._bodies = {name: id for id, name in enumerate(names_of(mj, "body")) if name and id} | self._owners
        self._sites = {name: mj.nbody + id for id, name in enumerate(names_of(mj, "site")) if name}
        self._regions = {name: mj.nbody + mj.nsite + index for index, name in enumerate(family.regions)}
        self._points = self._bodies | self._sites | self._owners | self._regions
        self._owner_of = np.concatenate([scene.body_owner, scene.body_owner[mj.site_bodyid], scene.region_owner])

    def predicate(self, name: str, first: Term, second: Term, third: Term | None = None) -> Predicate:
        mj = self._scene.mj
        if name == "Joint":
            joint = _look_up(first, scalar_joints(mj), "a hinge or a slide")
            body = self._in_play(first, mj.jnt_bodyid[joint])
            kind = _look_up(second, _COMPARISONS, "a comparison")
            return Predicate(kind, body, body, mj.jnt_qposadr[joint], value=_number(third))
        if name == "Upright":
            body = self._point(first, self._bodies, "a slot or a body")
            return Predicate(Kind.UPRIGHT, body, body, value=_number(second, least=0))
        if name in ("Near", "Above"):
            a, b = (self._point(term, self._points, "a slot, body, site or region") for term in (first, second))
            near = name == "Near"
            return Predicate(Kind.NEAR if near else Kind.ABOVE, a, b, value=_number(third, 0 if near else None))
        if name == "Touching" or (name == "On" and second.text not in self._regions):
            return self._between_slots(name, first, second)
        if second.text in self._owners:
            raise GoalError(second.column, f"needs a region, but {second.text!r} is a slot. Give it one, or use On.")
        subjects = (self._sites, "a site") if name == "AtRegion" else (self._bodies, "a slot or a body")
        subject, target = self._point(first, *subjects), self._point(second, self._regions, "a region")
        region = target - mj.nbody - mj.nsite
        if (fixture := self._scene.regions.contact[region]) >= 0:
            self._in_play(second, self._scene.roots[fixture])
        return Predicate(Kind.ON_REGION if name == "On" else Kind.IN, subject, target, region, self._owner_of[subject])

    def _between_slots(self, name: str, first: Term, second: Term) -> Predicate:
        others = (self._owners | self._regions, "a slot or a region") if name == "On" else (self._owners, "a slot")
        a, b = self._point(first, self._owners, "a slot"), self._point(second, *others)
        if a == b:
            raise GoalError(second.column, f"names {second.text!r} twice, but {name} needs two different things.")
        upper, lower = (self._family.slots.get(term.text, self._family.robot) for term in (first, second))
        kind = Kind.ON_OBJECT if name == "On" else Kind.TOUCHING
        return Predicate(kind, a, b, 0, self._owner_of[a], self._owner_of[b], lower.top - upper.bottom)

    def _point(self, term: Term, known: dict[str, int], what: str) -> int:
        return self._in_play(term, _look_up(term, known, what))

    def _in_play(self, term: Term, point: int) -> int:
        if (owner := self._owner_of[point]) not in self._active:
            slot = self._scene.owners[owner]
            raise GoalError(term.column, f"needs the slot {slot!r}, which is parked. Add it to `active`.")
        return point


def _look_up(term: Term, known: dict[str, int] | dict[str, Kind], what: str) -> int:
    if term.text not in known:
        raise GoalError(term.column, unknown(term.text, known, what))
    return known[term.text]


def _number(term: Term | None, least: float | None = None) -> float:
    assert term is not None
    least = -LARGEST_NUMBER if least is None else least
    if not _NUMBER.fullmatch(term.text) or not least <= float(term.text) <= LARGEST_NUMBER:
        raise GoalError(
            term.column, f"has {term.text!r:.40} where a number from {least:g} to {LARGEST_NUMBER:g} is due."
        )
    return float(term.text)
