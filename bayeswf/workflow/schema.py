"""The JSON Schema of a workflow as people type it, for completion and checking in an editor."""

from collections.abc import Mapping
from typing import Any

from pydantic.json_schema import GenerateJsonSchema

from bayeswf.workflow.fields import Spec
from bayeswf.workflow.load import ANCHOR_PREFIX
from bayeswf.workflow.rules import MODEL_KINDS
from bayeswf.workflow.spec import CHECKS, METHODS, Workflow

FAMILIES = (
    *("normal", "student_t", "lognormal", "gamma", "beta", "bernoulli", "binomial", "beta_binomial", "poisson"),
    *("neg_binomial", "zero_inflated_poisson", "zero_inflated_neg_binomial", "ordered_logistic", "categorical"),
    *("weibull", "skew_normal"),
)
LINKS = ("identity", "log", "logit", "probit", "cloglog", "inverse", "sqrt", "softplus")

type Schema = dict[str, Any]


class _AsTyped(GenerateJsonSchema):
    """No titles, only plain defaults, and any optional key may be null."""

    def field_title_should_be_set(self, schema: Any) -> bool:
        return False

    def default_schema(self, schema: Any) -> Schema:
        inner = self.generate_inner(schema["schema"])
        options = inner.get("anyOf", [inner])
        nullable = {"anyOf": [*(option for option in options if option != {"type": "null"}), {"type": "null"}]}
        return nullable | ({"default": schema["default"]} if isinstance(schema["default"], str | int | float) else {})


def json_schema() -> Schema:
    schema = Workflow.model_json_schema(schema_generator=_AsTyped)
    definitions, top = schema["$defs"], schema["properties"]
    model = definitions["ModelSpec"]["properties"]
    definitions["Methods"], definitions["Checks"] = _named(METHODS, definitions), _named(CHECKS, definitions)
    top["validation"]["anyOf"] = [_reference("Methods"), {"enum": ["none", ["none"]]}]
    top["checks"]["anyOf"] = model["checks"]["anyOf"] = [_reference("Checks"), {"type": "null"}]
    model["family"]["anyOf"], model["link"]["anyOf"] = [{"enum": [*FAMILIES, None]}], [{"enum": [*LINKS, None]}]
    definitions["ModelSpec"]["oneOf"] = [
        {"required": [kind], "properties": {kind: {"not": {"type": "null"}}}} for kind in MODEL_KINDS
    ]
    anchors = {f"^{ANCHOR_PREFIX}": {"description": "Not read: a place to define anchors."}}
    return {"$schema": _AsTyped.schema_dialect, **schema, "title": "bayeswf workflow", "patternProperties": anchors}


def _named(kinds: Mapping[str, type[Spec]], definitions: Schema) -> Schema:
    """A name, a mapping of names to options, or a list of either. One with a required option cannot stand bare."""
    bare, options = [], {}
    for name, kind in kinds.items():
        definition = definitions[kind.__name__]
        del definition["properties"]["name"]
        options[name] = _reference(kind.__name__)
        if not definition.get("required"):
            bare.append({"const": name, "description": definition["description"]})
            options[name] = {"anyOf": [options[name], {"type": "null"}]}
    entry = [*bare, {"type": "object", "properties": options, "additionalProperties": False}]
    return {"anyOf": [*entry, {"type": "array", "items": {"anyOf": entry}}]}


def _reference(name: str) -> Schema:
    return {"$ref": f"#/$defs/{name}"}
