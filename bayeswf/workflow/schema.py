"""The JSON Schema of a workflow as people type it, for completion and checking in an editor."""

from collections.abc import Mapping

from pydantic.json_schema import GenerateJsonSchema, JsonSchemaValue, models_json_schema
from pydantic_core.core_schema import WithDefaultSchema

from bayeswf.workflow.fields import Spec
from bayeswf.workflow.load import ANCHOR_PREFIX
from bayeswf.workflow.spec import CheckSpec, Method, ModelSpec, Vocabulary, Workflow

_NULL = {"type": "null"}
_DEFINITIONS = "#/$defs/"


class _AsTyped(GenerateJsonSchema):
    """No titles, only plain defaults, and any optional key may be null."""

    def field_title_should_be_set(self, schema: object) -> bool:
        return False

    def default_schema(self, schema: WithDefaultSchema) -> JsonSchemaValue:
        typed = _or_null(self.generate_inner(schema["schema"]))
        if isinstance(schema["default"], str | int | float):
            typed["default"] = schema["default"]
        return typed


class _Definitions:
    """The schema of each class that a workflow may hold, to be rewritten into the shorthands that people type."""

    def __init__(self, vocabulary: Vocabulary) -> None:
        classes: list[type[Spec]] = [Workflow, ModelSpec, Method, CheckSpec]
        classes += [*vocabulary.models.values(), *vocabulary.methods.values(), *vocabulary.checks.values()]
        references, schema = models_json_schema([(each, "validation") for each in classes], schema_generator=_AsTyped)
        self._names = {each: references[each, "validation"]["$ref"].removeprefix(_DEFINITIONS) for each in classes}
        self.by_name: dict[str, JsonSchemaValue] = schema["$defs"]

    def take(self, kind: type[Spec]) -> JsonSchemaValue:
        return self.by_name.pop(self._names[kind])

    def one_model(self, kinds: Mapping[str, type[ModelSpec]]) -> JsonSchemaValue:
        """Every adapter's keys in one mapping, since a model may set another kind's key to null."""
        model, keys = self.take(ModelSpec), dict[str, JsonSchemaValue]()
        for kind in kinds.values():
            own = self.take(kind)["properties"]
            for key in kind.own_keys():
                either = {"anyOf": [keys[key], own[key]]} if key in keys else own[key]
                keys[key] = _or_null(either)
        model["properties"] = keys | model["properties"]
        model["description"] = f"A candidate: exactly one of {', '.join(kinds)}."
        model["oneOf"] = [{"required": [key], "properties": {key: {"not": _NULL}}} for key in kinds]
        return model

    def named(self, kinds: Mapping[str, type[Spec]]) -> JsonSchemaValue:
        """A name, a mapping of names to options, or a list of either. One with a required option cannot stand bare."""
        bare, options = [], {}
        for name, kind in kinds.items():
            definition = self.by_name[self._names[kind]]
            del definition["properties"]["name"]
            required = [key for key in definition.pop("required", []) if key != "name"]
            options[name] = _reference(self._names[kind])
            if required:
                definition["required"] = required
            else:
                bare.append({"const": name, "description": definition.get("description", "")})
                options[name] = _or_null(options[name])
        entry = [*bare, {"type": "object", "properties": options, "additionalProperties": False}]
        return {"anyOf": [*entry, {"type": "array", "items": {"anyOf": entry}}]}


def json_schema(vocabulary: Vocabulary) -> JsonSchemaValue:
    definitions = _Definitions(vocabulary)
    workflow, model = definitions.take(Workflow), definitions.one_model(vocabulary.models)
    for base in (Method, CheckSpec):
        definitions.take(base)
    shorthands = {
        "ModelSpec": model,
        "Methods": definitions.named(vocabulary.methods),
        "Checks": definitions.named(vocabulary.checks),
    }
    workflow["properties"]["validation"]["anyOf"] = [_reference("Methods"), {"enum": ["none", ["none"]]}]
    for holder in (workflow, model):
        holder["properties"]["checks"]["anyOf"] = [_reference("Checks"), _NULL]
    return {
        "$schema": _AsTyped.schema_dialect,
        "$defs": definitions.by_name | shorthands,
        **workflow,
        "title": "bayeswf workflow",
        "patternProperties": {f"^{ANCHOR_PREFIX}": {"description": "Not read: a place to define anchors."}},
    }


def _or_null(schema: JsonSchemaValue) -> JsonSchemaValue:
    notes = {key: value for key, value in schema.items() if key in ("description", "default")}
    options = schema.get("anyOf", [{key: value for key, value in schema.items() if key not in notes}])
    return {"anyOf": [*(option for option in options if option != _NULL), _NULL], **notes}


def _reference(name: str) -> JsonSchemaValue:
    return {"$ref": f"{_DEFINITIONS}{name}"}
