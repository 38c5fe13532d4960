"""The dataclasses whose fields never change.

`dataclass(frozen=True)` compiles six methods for each class, and for our hundreds that took a sixth of a small run.
A record compiles only `__init__` and shares the rest. It is mypy that refuses an assignment to a field.
"""

from collections.abc import Callable
from dataclasses import dataclass, field, fields
from functools import partial
from typing import Any, dataclass_transform, overload


@overload
def record[T](cls: type[T], /) -> type[T]: ...
@overload
def record[T](*, eq: bool = True, kw_only: bool = False) -> Callable[[type[T]], type[T]]: ...


@dataclass_transform(frozen_default=True, field_specifiers=(field,))
def record(cls: Any = None, /, *, eq: bool = True, kw_only: bool = False) -> Any:
    """With `eq`, records of one class are equal, and hash alike, if their fields are. Without, each is only itself."""
    if cls is None:
        return partial(record, eq=eq, kw_only=kw_only)
    cls.__doc__ = cls.__doc__ or cls.__name__  # or `dataclass` would work out a signature to stand there
    dataclass(cls, repr=False, eq=False, kw_only=kw_only)
    cls.__repr__ = _repr
    if eq:
        names = [each.name for each in fields(cls) if each.compare]

        def content(self: object) -> tuple[object, ...]:
            return tuple([getattr(self, name) for name in names])

        cls.__eq__ = lambda self, other: type(other) is type(self) and content(self) == content(other)
        cls.__hash__ = vars(cls).get("__hash__") or (lambda self: hash(content(self)))
    return cls


def _repr(self: Any) -> str:
    shown = (f"{each.name}={getattr(self, each.name)!r}" for each in fields(self) if each.repr)
    return f"{type(self).__qualname__}({', '.join(shown)})"
