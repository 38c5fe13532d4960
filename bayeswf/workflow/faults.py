"""What is wrong with a value of a workflow, in the words of someone who typed it and not in pydantic's."""

import re

from pydantic import ValidationError
from pydantic_core import ErrorDetails

from bayeswf.core.errors import nearest
from bayeswf.workflow.document import Keys

# The tags of a value that may be a mapping or not. They are blank, to tell them from the file's keys in an error.
MAPPING_TAG, SCALAR_TAG = "", " "

_LONGEST_QUOTE = 60  # of a wrong value, so that the message stays on one line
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


class BadKeyError(ValueError):
    """A fault under `keys`, inside the value that is being checked."""

    def __init__(self, keys: Keys, cause: str, remedy: str = "") -> None:
        super().__init__(cause)
        self.keys, self.cause, self.remedy = keys, cause, remedy


def first_fault(errors: ValidationError, under: Keys = ()) -> BadKeyError:
    """The first of pydantic's errors, for a value that stands `under` these keys."""
    error = errors.errors()[0]
    keys = (*under, *(key for key in error["loc"] if key not in (MAPPING_TAG, SCALAR_TAG)))
    raised = error.get("ctx", {}).get("error")
    if isinstance(raised, BadKeyError):
        return BadKeyError((*keys, *raised.keys), raised.cause, raised.remedy)
    if raised:
        return BadKeyError(keys, str(raised))
    if error["type"] == "missing" and isinstance(keys[-1], str):
        return BadKeyError(keys[:-1], f"The key '{keys[-1]}' is missing.")
    name = next(key for key in reversed(keys) if isinstance(key, str))
    cause, remedy = _wrong_value(name, error)
    return BadKeyError(keys, cause, remedy)


def _wrong_value(name: str, error: ErrorDetails) -> tuple[str, str]:
    """The cause and the remedy."""
    value, kind, context = error["input"], error["type"], error.get("ctx", {})
    if value is None or (isinstance(value, str) and not value.strip()):
        return f"'{name}' has no value.", "Give it one, or remove the key."
    if kind == "literal_error":
        choices = re.findall("'(.+?)'", context["expected"])
        return f"'{name}' cannot be {_shown(value)}.", nearest(str(value), choices)
    for bound, relation in _BOUNDS.items():
        if bound in context:
            return f"'{name}' must be {relation} {context[bound]:,}, not {_shown(value)}.", ""
    if kind == "too_long":
        return f"'{name}' may have at most {context['max_length']} entries.", ""
    if kind in ("too_short", "missing"):
        return f"'{name}' has too few entries.", ""
    expected = _EXPECTED.get(kind.partition("_")[0], "something else")
    cause = f"'{name}' must be {expected}, not {_shown(value)}."
    if "string" in kind:
        return cause, "Put quotes round text that holds ': ' or starts with a bracket."
    if kind == "model_type" and "~" in str(value):
        return cause, "Write it on the next line, indented, after 'formula:'."
    return cause, ""


def _shown(value: object) -> str:
    if isinstance(value, dict):
        return "a mapping"
    if isinstance(value, list):
        return "a list"
    return repr(str(value)[:_LONGEST_QUOTE])
