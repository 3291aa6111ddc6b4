"""What an economy is made of: resources, landmarks and endogenous quantities."""

from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from worldwright.core.errors import ContractError
from worldwright.envs.economy._framework._registry import Registry
from worldwright.envs.economy._framework.errors import title, unknown

SOURCE = "SourceBlock"


class Resource:
    """Something that agents hold. A collectible one also lies on the map, and has a source block."""

    name: str = ""
    color: ArrayLike = (0.5, 0.5, 0.5)  # RGB, from 0 to 1
    collectible: bool = False


class Landmark:
    """Something that stays on the map. A solid one bars everybody, or if it is ownable all but its owner."""

    name: str = ""
    color: ArrayLike = (0.5, 0.5, 0.5)
    ownable: bool = False
    solid: bool = True

    @property
    def private(self) -> bool:
        return self.solid and self.ownable

    @property
    def blocking(self) -> bool:
        return self.solid and not self.ownable

    @property
    def public(self) -> bool:
        return not self.solid and not self.ownable


class Endogenous:
    """A quantity of each agent's own, which cannot be traded."""

    name: str = ""


resource_registry = Registry(Resource, "resource")
landmark_registry = Registry(Landmark, "landmark")
endogenous_registry = Registry(Endogenous, "endogenous quantity")


@resource_registry.add
class Wood(Resource):
    name, color, collectible = "Wood", np.array([107, 143, 113]) / 255, True


@resource_registry.add
class Stone(Resource):
    name, color, collectible = "Stone", np.array([241, 233, 219]) / 255, True


@resource_registry.add
class Coin(Resource):
    name, color = "Coin", np.array([229, 211, 82]) / 255


@landmark_registry.add
class House(Landmark):
    name, color, ownable = "House", np.array([220, 20, 220]) / 255, True


@landmark_registry.add
class Water(Landmark):
    name, color = "Water", np.array([50, 50, 250]) / 255


@landmark_registry.add
class WoodSourceBlock(Landmark):
    name, color, solid = "WoodSourceBlock", Wood.color, False


@landmark_registry.add
class StoneSourceBlock(Landmark):
    name, color, solid = "StoneSourceBlock", Stone.color, False


@endogenous_registry.add
class Labor(Endogenous):
    name = "Labor"


def entities_for(owners: Iterable[Any]) -> tuple[list[str], list[str], list[str]]:
    """The sorted resources, landmarks and endogenous quantities that these classes put in play."""
    registries = (resource_registry, landmark_registry, endogenous_registry)
    found: tuple[set[str], ...] = ({"Coin"}, set(), {"Labor"})
    for owner in owners:
        for name in owner.required_entities:
            for registry, names in zip(registries, found, strict=True):
                if registry.has(name):
                    names.add(registry.get(name).name)
                    break
            else:
                known = [entry for registry in registries for entry in registry.entries]
                raise unknown("entity", name, known, f"{title(owner)}'s required_entities")
    resources, landmarks, endogenous = map(sorted, found)
    for name in landmarks:
        if (cls := landmark_registry.get(name)).ownable and not cls.solid:
            raise ContractError(f"The landmark {name} is ownable but not solid. Set solid = True, or ownable = False.")
    return resources, landmarks, endogenous
