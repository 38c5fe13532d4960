"""From a workflow file to a checked `Workflow`, or to one error that names the line, the key and the remedy."""

import re
from itertools import pairwise
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from bayeswf.core.errors import InputError, Place, nearest
from bayeswf.workflow.document import Keys, read_document
from bayeswf.workflow.fields import BadKeyError
from bayeswf.workflow.rules import check_rules
from bayeswf.workflow.spec import CHECKS, METHODS, DataSpec, Workflow, locate

ANCHOR_PREFIX = "x-"

_EXPECTED = {
    "bool": "true or false",
    "dict": "a mapping of keys to values",
    "finite": "a finite number",
    "float": "a number",
    "int": "a whole number",
    "model": "a mapping of keys to values",
    "string": "one piece of text",
    "tuple": "a list",
}
_BOUNDS = {"ge": "at least", "gt": "above", "le": "at most", "lt": "below"}


def load_workflow(path: Path) -> Workflow:
    content, lines = read_document(path)
    if not isinstance(content, dict):
        remedy = "A workflow is a YAML file with the keys data and models; `bayeswf init` writes one."
        raise InputError("This is not a workflow.", Place(str(path), 1), remedy)
    try:
        workflow = Workflow.model_validate({k: v for k, v in content.items() if not k.startswith(ANCHOR_PREFIX)})
    except ValidationError as errors:
        keys, cause, remedy = _explain(errors.errors()[0])
        if keys and keys[0] not in Workflow.model_fields and isinstance(content.get(keys[0]), dict):
            remedy += f" A key that only holds anchors must start with {ANCHOR_PREFIX}."
        raise InputError(cause, locate(path, lines, keys) if keys else Place(str(path), 1), remedy) from None
    workflow._path, workflow._lines = path, lines
    check_rules(workflow)
    return workflow


def data_spec(options: dict[str, Any]) -> DataSpec:
    """The `data` key, from options on the command line."""
    try:
        return DataSpec.model_validate(options)
    except ValidationError as errors:
        keys, cause, remedy = _explain(errors.errors()[0])
        raise InputError(f"--{keys[0]}: {cause}", remedy=remedy) from None


def _explain(error: Any) -> tuple[Keys, str, str]:
    """The keys, cause and remedy of one of pydantic's errors."""
    keys, context = _file_keys(error["loc"]), error.get("ctx", {})
    if isinstance(fault := context.get("error"), BadKeyError):
        return (*keys, *fault.key), fault.cause, fault.remedy
    if fault:
        return keys, str(fault), ""
    if error["type"] == "missing" and isinstance(keys[-1], str):
        return keys[:-1], f"The key '{keys[-1]}' is missing.", ""
    name = next(key for key in reversed(keys) if isinstance(key, str))
    return keys, *_wrong_value(name, error)


def _file_keys(location: Keys) -> Keys:
    """Drop what pydantic adds to the file's keys: the position before a method's name, and the blank tag of a union."""
    return tuple(
        key
        for key, after in pairwise((*location, ""))
        if not (isinstance(key, int) and (after in METHODS or after in CHECKS)) and key not in ("", " ")
    )


def _wrong_value(name: str, error: Any) -> tuple[str, str]:
    value, context = error["input"], error.get("ctx", {})
    if value is None or (isinstance(value, str) and not value.strip()):
        return f"'{name}' has no value.", "Give it one, or remove the key."
    shown = "a mapping" if isinstance(value, dict) else "a list" if isinstance(value, list) else repr(str(value)[:60])
    if error["type"] == "literal_error":
        return f"'{name}' cannot be {shown}.", nearest(str(value), re.findall("'(.+?)'", context["expected"]))
    for bound in _BOUNDS.keys() & context.keys():
        return f"'{name}' must be {_BOUNDS[bound]} {context[bound]:,}, not {shown}.", ""
    if error["type"] == "too_long":
        return f"'{name}' may have at most {context['max_length']} entries.", ""
    if error["type"] in ("too_short", "missing"):
        return f"'{name}' has too few entries.", ""
    expected = _EXPECTED.get(error["type"].split("_")[0], "something else")
    remedy = "Put quotes round text that holds ': ' or starts with a bracket." if "string" in error["type"] else ""
    if error["type"] == "model_type" and "~" in str(value):
        remedy = "Write it on the next line, indented, after 'formula:'."
    return f"'{name}' must be {expected}, not {shown}.", remedy
