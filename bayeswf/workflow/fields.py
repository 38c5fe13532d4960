"""The kinds of value that a workflow holds, with the shorthands that people type for them.

The YAML reader hands every scalar over as text, so the key alone decides whether `no`, `007` or `1e-3` is a word.
"""

import re
from collections.abc import Mapping, Sequence
from typing import Annotated, Any, TypeVar

from pydantic import (
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Discriminator,
    Field,
    StringConstraints,
    Tag,
    ValidationError,
    WithJsonSchema,
    model_validator,
)

from bayeswf.core.errors import nearest
from bayeswf.workflow.faults import MAPPING_TAG, SCALAR_TAG, BadKeyError, first_fault

EMPTY: tuple[object, ...] = (None, "", [], {})  # a key that is written with no value


class Spec(BaseModel):
    model_config = ConfigDict(
        frozen=True, extra="forbid", defer_build=True, allow_inf_nan=False, coerce_numbers_to_str=True
    )

    @model_validator(mode="before")
    @classmethod
    def _known_keys(cls, value: object) -> object:
        """Refuse an unknown key with the nearest known one. An empty section, or a null, stands for the defaults."""
        if not isinstance(value, dict):
            return {} if value in ("", None) else value
        for key in value:
            if key not in cls.model_fields:
                choices = [name for name in cls.model_fields if name != "name"]
                raise BadKeyError((key,), f"Unknown key '{key}'.", nearest(key, choices) or "It takes no options.")
        return {key: item for key, item in value.items() if item is not None}


def listed(value: object) -> Sequence[object]:
    """One value stands for a list of one."""
    if isinstance(value, list | tuple):
        return value
    return () if value == "" else (value,)


def _whole(value: object) -> object:
    return float(value) if isinstance(value, str) and re.fullmatch(r"\d+(\.\d*)?[eE]\+?\d+", value) else value


def _infinite(value: object) -> object:
    return value.lower().replace(".inf", "inf") if isinstance(value, str) else value


def _shape(value: object) -> str:
    return MAPPING_TAG if isinstance(value, dict) else SCALAR_TAG


def one_or_more(kind: Any) -> BeforeValidator:
    return BeforeValidator(listed, json_schema_input_type=kind | list[kind])


def read_named[S: Spec](value: object, kinds: Mapping[str, type[S]], noun: str) -> list[S]:
    """Read a name, a mapping of names to options, or a list of either, as options that carry their `name`."""
    found = []
    for item in listed(value):
        if isinstance(item, str):
            found.append(_named_options(item, None, kinds, noun))
        elif isinstance(item, dict):
            found += [_named_options(name, options, kinds, noun) for name, options in item.items()]
        else:
            raise BadKeyError((), f"Each entry must be the name of a {noun}.", nearest("", kinds))
    return found


def _named_options[S: Spec](name: str, options: object, kinds: Mapping[str, type[S]], noun: str) -> S:
    if name not in kinds:
        is_option = any(name in kind.model_fields for kind in kinds.values())
        remedy = f"Indent it further, under the {noun} that it belongs to." if is_option else nearest(name, kinds)
        raise BadKeyError((name,), f"Unknown {noun} '{name}'.", remedy)
    options = options or {}
    if not isinstance(options, dict) or "name" in options:
        keys = ", ".join(f"{key}: ..." for key in kinds[name].model_fields if key != "name")
        raise BadKeyError((name,), f"These are not options of {name}.", f"Write {name}: {{{keys}}}.")
    try:
        return kinds[name].model_validate({"name": name, **options})
    except ValidationError as errors:
        raise first_fault(errors, under=(name,)) from None


def whole(least: int, most: int, description: str, default: int | None = None) -> Any:
    """A field for a count within its limits, which may be written as 1e4."""
    field: Any = Field(default, ge=least, le=most, description=description)
    field.metadata.append(BeforeValidator(_whole))
    return field


Text = Annotated[str, StringConstraints(pattern=r"\S"), WithJsonSchema({"type": ["string", "number"], "minLength": 1})]
Texts = Annotated[tuple[Text, ...], one_or_more(Text)]
Probability = Annotated[float, Field(ge=0, le=1)]
MaybeInfinite = Annotated[float, Field(allow_inf_nan=True), BeforeValidator(_infinite)]
MAY_BE_EMPTY = BeforeValidator(lambda value: {} if value == "" else value)
Expressions = Annotated[dict[str, Text], MAY_BE_EMPTY]

# Values by name, or one value. An error then speaks only of the form that was written.
_Named = TypeVar("_Named")
_Single = TypeVar("_Single")
MappingOr = Annotated[
    Annotated[dict[str, _Named], Tag(MAPPING_TAG)] | Annotated[_Single, Tag(SCALAR_TAG)], Discriminator(_shape)
]
