"""A table of a TOML file, read key by key, with errors that give the file and the place."""

from collections.abc import Collection, Iterable
from pathlib import Path
from types import UnionType
from typing import Any

from worldwright.core.errors import UsageError, suggest
from worldwright.core.files import read_toml
from worldwright.core.values import real_number, whole_number

SCHEMA = 1
LARGEST_NUMBER = 1e6
_REQUIRED: Any = object()


class Table:
    def __init__(self, values: dict[str, Any], file: Path, place: str = "") -> None:
        self.values, self.file, self._place = values, file, place

    @classmethod
    def read(cls, file: Path) -> "Table":
        table = cls(read_toml(file), file)
        if (schema := table.number("schema")) != SCHEMA:
            raise table.error("schema", f"is {schema:g}, but this version reads only schema = {SCHEMA}.")
        return table

    def __contains__(self, key: str) -> bool:
        return key in self.values

    def error(self, key: str, problem: str) -> UsageError:
        return UsageError(f"{self._name(key)} {problem}")

    def allow(self, *keys: str) -> None:
        for key in self.values:
            if key not in keys:
                raise self.error(key, f"is not a known key.{suggest(key, keys)} The keys here: {', '.join(keys)}.")

    def text(self, key: str, default: str = _REQUIRED) -> str:
        return self._typed(key, default, str, "text in quotes")

    def flag(self, key: str, default: bool) -> bool:
        return self._typed(key, default, bool, "true or false, without quotes")

    def choice(self, key: str, known: Collection[str], what: str, default: str = _REQUIRED) -> str:
        return self.among(key, self.text(key, default), known, what) if key in self else self.text(key, default)

    def among(self, key: str, name: str, known: Collection[str], what: str) -> str:
        if name not in known:
            raise self.error(key, unknown(name, known, what))
        return name

    def number(
        self, key: str, default: float = _REQUIRED, least: float = -LARGEST_NUMBER, most: float = LARGEST_NUMBER
    ) -> float:
        value = self._typed(key, default, int | float, "a number, without quotes")
        return real_number(value, self._name(key), least, most) if key in self else float(value)

    def whole(self, key: str, default: Any, least: int, most: int) -> Any:
        return whole_number(self.values[key], self._name(key), least, most) if key in self else default

    def numbers(self, key: str, count: int | None, default: Iterable[float] = _REQUIRED) -> tuple[float, ...]:
        wanted = f"a list of {count} numbers" if count else "a list of numbers"
        values = self._typed(key, default, list, wanted)
        if key in self and (count not in (None, len(values)) or not all(map(_is_number, values))):
            raise self.error(key, f"is {values!r:.80}, but must be {wanted}, none beyond ±{LARGEST_NUMBER:g}.")
        return tuple(map(float, values))

    def texts(self, key: str, default: Iterable[str] = _REQUIRED) -> list[str]:
        values = self._typed(key, default, list, "a list of names in quotes")
        if not all(isinstance(value, str) for value in values):
            raise self.error(key, f"is {values!r:.80}, but must be a list of names in quotes.")
        return list(values)

    def table(self, key: str) -> "Table":
        return Table(self._typed(key, {}, dict, "a table, as in { key = value }"), self.file, f"{self._place}{key}.")

    def tables(self, key: str) -> list["Table"]:
        entries = self._typed(key, [], list, "a list of tables, as in [{ key = value }]")
        numbered = Table({f"{key}[{index}]": entry for index, entry in enumerate(entries)}, self.file, self._place)
        return [numbered.table(name) for name in numbered.values]

    def _name(self, key: str) -> str:
        return f"{self.file}: `{(self._place + key).rstrip('.')}`"

    def _typed(self, key: str, default: object, kind: type | UnionType, wanted: str) -> Any:
        if key not in self:
            if default is _REQUIRED:
                raise self.error(key, f"is missing. Add it, as {wanted}.")
            return default
        if not isinstance(value := self.values[key], kind):
            raise self.error(key, f"is {value!r:.80}, but must be {wanted}.")
        return value


def unknown(name: str, known: Iterable[str], what: str) -> str:
    """The end of a sentence about a name that is not among the `known`."""
    names = [name for name in known if name]
    return (
        f"names {name!r:.80}, which is not {what}.{suggest(name, names)} There are: {', '.join(names) or 'none':.400}."
    )


def _is_number(value: Any) -> bool:
    return type(value) in (int, float) and abs(value) <= LARGEST_NUMBER
