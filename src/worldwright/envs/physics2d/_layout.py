"""Where bodies, joints and contacts lie in a flat row of state."""

from typing import Self

import jax
import numpy as np

from worldwright.core.errors import UsageError
from worldwright.core.types import PyTree
from worldwright.core.values import whole_number
from worldwright.envs.physics2d.state import PhysicsState, blank_state
from worldwright.traits.flat import StateLayout

_TABLES = ("bodies", "joints", "contacts")


class PhysicsLayout(StateLayout):
    """A batch's state as float32[BATCH, STATE_SIZE], through `flatten` and `unflatten`.

    `bodies`, `joints`, `contacts` and `terrain` are slices of a row. Within each, one field follows another,
    and `body(i)`, `joint(i)` and `contact(i)` give the columns of one item's fields. `offsets` names all the
    rest, such as step counts and keys.
    """

    def __init__(self, state: PyTree) -> None:
        """`state` is an example: from `envs.reset`, or a `PhysicsState` with a leading axis of rows."""
        super().__init__(state)
        parts = jax.tree.leaves_with_path(state, is_leaf=lambda part: isinstance(part, PhysicsState))
        path, found = next((part for part in parts if isinstance(part[1], PhysicsState)), ((), None))
        if found is None or np.ndim(found.overflow) != 1:
            raise UsageError(
                "PhysicsLayout needs the state of a batch whose worlds hold a PhysicsState: from "
                "ww.batch(env, rows).reset(key), or from physics.initial under jax.vmap."
            )
        self._prefix = jax.tree_util.keystr(path, simple=True, separator=".") + "." * bool(path)
        self._tables = {name: getattr(found, name)._fields for name in _TABLES}
        self._counts = {name: jax.tree.leaves(getattr(found, name))[0].shape[1] for name in _TABLES}
        self.STATE_SIZE = self.size
        self.bodies, self.joints, self.contacts = map(self._whole, self._tables)
        self.terrain = self.offsets[f"{self._prefix}terrain"]

    @classmethod
    def of_counts(cls, bodies: int, joints: int = 0, contacts: int = 0, edges: int = 1) -> Self:
        """The layout of a bare batch of `PhysicsState`s, with that many contact slots and terrain segments."""
        given = {"bodies": bodies, "joints": joints, "contacts": contacts, "edges": edges}
        bodies, joints, contacts, edges = (whole_number(value, name, 0, 10**6) for name, value in given.items())
        return cls(blank_state(bodies, joints, contacts, edges + 1, lambda shape, kind: np.zeros((1, *shape), kind)))

    def body(self, index: int) -> dict[str, slice]:
        """By field of `Bodies`."""
        return self._item("bodies", index)

    def joint(self, index: int) -> dict[str, slice]:
        """By field of `Joints`."""
        return self._item("joints", index)

    def contact(self, index: int) -> dict[str, slice]:
        """By field of `Contacts`."""
        return self._item("contacts", index)

    def _fields_of(self, table: str) -> dict[str, slice]:
        return {field: self.offsets[f"{self._prefix}{table}.{field}"] for field in self._tables[table]}

    def _whole(self, table: str) -> slice:
        fields = list(self._fields_of(table).values())
        return slice(fields[0].start, fields[-1].stop)

    def _item(self, table: str, index: int) -> dict[str, slice]:
        if index not in (items := range(self._counts[table])):
            raise UsageError(f"There are {len(items)} {table}, numbered from 0, so {index!r} is not one of them.")

        def part(whole: slice) -> slice:
            width = (whole.stop - whole.start) // len(items)
            return slice(whole.start + index * width, whole.start + (index + 1) * width)

        return {field: part(whole) for field, whole in self._fields_of(table).items()}
