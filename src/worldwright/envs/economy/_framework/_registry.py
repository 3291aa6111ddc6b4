"""A registry of classes by name."""

import warnings
from typing import Any, TypeVar

from worldwright.core.errors import ContractError
from worldwright.envs.economy._framework.errors import DottedName, unknown

Class = TypeVar("Class", bound=type)


class Registry:
    """The subclasses of one base class, found by their `name` in any case."""

    def __init__(self, base_class: type, kind: str) -> None:
        self.base_class, self._kind = base_class, kind
        self._classes: dict[str, Any] = {}

    def add(self, cls: Class) -> Class:
        """Register a class; use it as a decorator. Another class of the same name is replaced, with a warning."""
        name = self._name_of(cls)
        earlier = self._classes.get(name.lower(), cls)
        run_again = earlier.__qualname__ == cls.__qualname__ and "<locals>" not in cls.__qualname__
        ours = earlier.__module__.startswith("worldwright.")
        if earlier is not cls and (ours or not run_again):
            warnings.warn(
                f"The {self._kind} {name!r} was {earlier.__module__}.{earlier.__qualname__}, and is now replaced by "
                f"{cls.__qualname__}. Give one of them another `name` to keep both.",
                stacklevel=2,
            )
        self._classes[name.lower()] = cls
        return cls

    def get(self, name: Any) -> Any:
        """The class of this name. A suitable class stands for itself, registered or not."""
        if isinstance(name, type):
            self._name_of(name)
            return name
        if not self.has(name):
            raise unknown(self._kind, name, self.entries)
        return self._classes[name.lower()]

    def has(self, name: str) -> bool:
        return isinstance(name, str) and name.lower() in self._classes

    @property
    def entries(self) -> list[str]:
        """Every name, sorted."""
        return sorted(cls.name for cls in self._classes.values())

    def _name_of(self, cls: object) -> str:
        if not isinstance(cls, type) or not issubclass(cls, self.base_class):
            called = getattr(cls, "__name__", repr(cls))
            raise ContractError(f"{called} cannot be a {self._kind}: it must subclass {self.base_class.__name__}.")
        if not isinstance(name := getattr(cls, "name", None), str) or not name:
            raise ContractError(f'{cls.__name__} has no `name`. Give the class one: name = "{cls.__name__}".')
        if "." in name:
            raise DottedName(f"{cls.__name__}'s name {name!r} holds a dot, which marks a subspace. Leave it out.")
        return name
