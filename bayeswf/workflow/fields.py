"""The kinds of value that a workflow holds, with the shorthands that people type for them.

The YAML reader hands every scalar over as text, so the key alone decides whether `no`, `007` or `1e-3` is a word.
"""

import re
from collections.abc import Mapping
from typing import Annotated, Any

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, StringConstraints, WithJsonSchema, model_validator

from bayeswf.core.errors import nearest


class BadKeyError(ValueError):
    """A fault at `key`, inside the value that is being checked."""

    def __init__(self, key: tuple[str, ...], cause: str, remedy: str = "") -> None:
        super().__init__(cause)
        self.key, self.cause, self.remedy = key, cause, remedy


class Spec(BaseModel):
    model_config = ConfigDict(
        frozen=True, extra="forbid", defer_build=True, allow_inf_nan=False, coerce_numbers_to_str=True
    )

    @model_validator(mode="before")
    @classmethod
    def _known_keys(cls, value: Any) -> Any:
        """Refuse an unknown key with the nearest known one. An empty section, or a null, stands for the defaults."""
        if not isinstance(value, dict):
            return {} if value in ("", None) else value
        for key in value:
            if key not in cls.model_fields:
                choices = [name for name in cls.model_fields if name != "name"]
                raise BadKeyError((key,), f"Unknown key '{key}'.", nearest(key, choices) or "It takes no options.")
        return {key: item for key, item in value.items() if item is not None}


def listed(value: Any) -> Any:
    """One value stands for a list of one."""
    if isinstance(value, list | tuple):
        return value
    return () if value == "" else (value,)


def _whole(value: Any) -> Any:
    return float(value) if isinstance(value, str) and re.fullmatch(r"\d+(\.\d*)?[eE]\+?\d+", value) else value


def _infinite(value: Any) -> Any:
    return value.lower().replace(".inf", "inf") if isinstance(value, str) else value


def one_or_more(kind: Any) -> BeforeValidator:
    return BeforeValidator(listed, json_schema_input_type=kind | list[kind])


def named(kinds: Mapping[str, type[Spec]], noun: str) -> BeforeValidator:
    """Read a name, a mapping of names to options, or a list of either, as options that carry their `name`."""

    def entries(item: Any) -> list[Any]:
        if isinstance(item, Spec):
            return [item]
        if not isinstance(item, str | dict):
            raise BadKeyError((), f"Each entry must be the name of a {noun}.", nearest("", kinds))
        return [entry(*pair) for pair in (item.items() if isinstance(item, dict) else [(item, None)])]

    def entry(name: str, options: Any) -> dict[str, Any]:
        if name not in kinds:
            stray = any(name in kind.model_fields for kind in kinds.values())
            remedy = f"Indent it further, under the {noun} that it belongs to." if stray else nearest(name, kinds)
            raise BadKeyError((name,), f"Unknown {noun} '{name}'.", remedy)
        if options and (not isinstance(options, dict) or "name" in options):
            keys = ", ".join(f"{key}: ..." for key in kinds[name].model_fields if key != "name")
            raise BadKeyError((name,), f"These are not options of {name}.", f"Write {name}: {{{keys}}}.")
        return {"name": name, **(options or {})}

    return BeforeValidator(lambda value: [entry for item in listed(value) for entry in entries(item)])


def whole(least: int, most: int, description: str, default: int | None = None) -> Any:
    """A field for a count within its limits, which may be written as 1e4."""
    field: Any = Field(default, ge=least, le=most, description=description)
    field.metadata.append(BeforeValidator(_whole))
    return field


Text = Annotated[str, StringConstraints(pattern=r"\S"), WithJsonSchema({"type": ["string", "number"], "minLength": 1})]
Texts = Annotated[tuple[Text, ...], one_or_more(Text)]
Probability = Annotated[float, Field(ge=0, le=1)]
Bound = Annotated[float, Field(allow_inf_nan=True), BeforeValidator(_infinite)]
MAY_BE_EMPTY = BeforeValidator(lambda value: {} if value == "" else value)
Expressions = Annotated[dict[str, Text], MAY_BE_EMPTY]
