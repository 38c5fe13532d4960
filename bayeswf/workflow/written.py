"""A workflow that was given as a dict, written as YAML. It is then read, limited and saved just as a file is."""

import os
from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import date
from numbers import Integral, Real

import yaml

from bayeswf.core.errors import InputError, Place
from bayeswf.core.held import Held, is_a, is_draws, is_frame, kind_of
from bayeswf.core.records import record
from bayeswf.workflow.document import MAX_DEPTH, MAX_VALUES

NAME = "workflow"  # stands for the file's name. Paths in the workflow are then relative to the current folder


@record
class Written:
    """In the `text`, each table or fit of `held` is replaced by its key there."""

    text: bytes
    held: Mapping[str, Held]


def write(workflow: Mapping[str, object]) -> Written:
    walk = _Walk()
    text = yaml.safe_dump(walk.plain(workflow, ()), allow_unicode=True, sort_keys=False, width=float("inf"))
    return Written(text.encode(), {str(each): each for each in walk.held})


@dataclass
class _Walk:
    held: list[Held] = field(default_factory=list)
    values: int = 0

    def plain(self, value: object, keys: tuple[str, ...], depth: int = 0) -> object:
        place = Place(NAME, key=".".join(keys) or None)
        self.values += 1
        if depth > MAX_DEPTH or self.values > MAX_VALUES:
            cause = f"A workflow may be nested {MAX_DEPTH} deep and hold {MAX_VALUES:,} values, and no more."
            raise InputError(cause, Place(NAME))
        if _holds_a_table(keys) and is_frame(value):
            return self._hold(value, "data" if keys[0] == "data" else "test data")
        if _holds_a_fit(keys) and (is_draws(value) or is_a(value, "bayeswf.Run")):
            return self._hold(value, f"fit of {keys[1]}")
        if is_a(value, "numpy.generic", "numpy.ndarray", "pandas.Index") and keys != ("data",):
            value = value.tolist()  # type: ignore[attr-defined]
        if isinstance(value, Mapping):
            return {str(key): self.plain(item, (*keys, str(key)), depth + 1) for key, item in value.items()}
        if isinstance(value, list | tuple | range):
            return [self.plain(item, keys, depth + 1) for item in value]
        return _scalar(value, place, _expected(keys))

    def _hold(self, value: object, name: str) -> str:
        held = next((each for each in self.held if each.value is value), None)
        if held is None:
            taken = sum(each.name.startswith(name) for each in self.held)
            self.held.append(held := Held(f"{name} {taken + 1}" if taken else name, value))
        return str(held)


def _holds_a_table(keys: tuple[str, ...]) -> bool:
    return keys == ("data",) or keys[-1:] == ("path",)


def _holds_a_fit(keys: tuple[str, ...]) -> bool:
    return len(keys) == 3 and keys[0] == "models" and keys[2] == "fit"


def _expected(keys: tuple[str, ...]) -> str:
    if _holds_a_table(keys):
        return "Give a path or a pandas DataFrame."
    if _holds_a_fit(keys):
        return "Give a path, a DataTree, an array, a DataFrame of draws, or a Run of one model."
    return "Give what YAML could hold: text, a number, a list or a dict. Code is named, as in 'models.py:build'."


def _scalar(value: object, place: Place, remedy: str) -> object:
    if value is None or isinstance(value, bool):
        return value
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    if isinstance(value, str | date):
        return str(value)
    if isinstance(value, Integral):
        return int(value)
    if isinstance(value, Real):
        return float(value)
    raise InputError(f"This cannot be {kind_of(value)}.", place, remedy)
