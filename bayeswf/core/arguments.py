"""Plain values that callers of the Python API pass. One of a wrong type is an InputError that names the argument."""

from collections.abc import Collection
from numbers import Integral, Real
from typing import NoReturn

from bayeswf.core.errors import InputError
from bayeswf.core.held import kind_of


def refuse(argument: str, value: object, expected: str) -> NoReturn:
    raise InputError(f"`{argument}` must be {expected}, and this is {kind_of(value)}.")


def text(argument: str, value: object) -> str | None:
    if value is not None and not isinstance(value, str):
        refuse(argument, value, "a string")
    return value


def names(argument: str, value: object) -> tuple[str, ...]:
    """A lone string is one name."""
    if value is None or isinstance(value, str):
        return () if value is None else (value,)
    if not isinstance(value, Collection):
        refuse(argument, value, "a name or a list of names")
    for name in value:
        if not isinstance(name, str):
            refuse(f"{argument}[...]", name, "a name")
    return tuple(map(str, value))


def whole(argument: str, value: object, least: int) -> int | None:
    if value is None:
        return None
    if isinstance(value, bool) or not isinstance(value, Integral):
        refuse(argument, value, "a whole number")
    if int(value) < least:
        raise InputError(f"`{argument}` must be {least} or more, and this is {value}.")
    return int(value)


def number(argument: str, value: object) -> float:
    if not isinstance(value, Real):
        refuse(argument, value, "a number")
    return float(value)
