"""From a workflow file to a checked `Workflow`, or to one error that names the line, the key and the remedy."""

from collections.abc import Mapping
from pathlib import Path

from pydantic import ValidationError

from bayeswf.core.errors import InputError, Place
from bayeswf.workflow import written
from bayeswf.workflow.document import Keys, Value, read_document
from bayeswf.workflow.faults import first_fault
from bayeswf.workflow.rules import check_rules
from bayeswf.workflow.spec import DataSpec, Vocabulary, Workflow, locate

ANCHOR_PREFIX = "x-"


def load_workflow(source: Path | written.Written, vocabulary: Vocabulary) -> Workflow:
    if isinstance(source, Path):
        return _checked(source, *read_document(source), vocabulary)
    path = Path(written.NAME)
    content, _ = read_document(path, source.text)
    workflow = _checked(path, content, {}, vocabulary)  # a dict has no lines, so its errors name keys alone
    workflow._held = source.held
    return workflow


def load_kept(path: Path, text: bytes, vocabulary: Vocabulary) -> Workflow:
    """From the text that a run kept of the file at `path`, which is not read."""
    return _checked(path, *read_document(path, text), vocabulary)


def _checked(path: Path, content: Value, lines: Mapping[Keys, int], vocabulary: Vocabulary) -> Workflow:
    top = Place(str(path), 1 if lines or not isinstance(content, dict) else None)
    if not isinstance(content, dict):
        remedy = "A workflow is a YAML file with the keys data and models; `bayeswf init` writes one."
        raise InputError("This is not a workflow.", top, remedy)
    sections = {key: value for key, value in content.items() if not key.startswith(ANCHOR_PREFIX)}
    try:
        workflow = Workflow.model_validate(sections, context=vocabulary)
    except ValidationError as errors:
        fault = first_fault(errors)
        if not fault.keys:
            raise InputError(fault.cause, top, fault.remedy) from None
        remedy, section = fault.remedy, str(fault.keys[0])
        if section not in Workflow.model_fields and isinstance(content.get(section), dict):
            remedy += f" A key that only holds anchors must start with {ANCHOR_PREFIX}."
        raise InputError(fault.cause, locate(path, lines, fault.keys), remedy) from None
    workflow._path, workflow._lines = path, lines
    check_rules(workflow)
    return workflow


def data_spec(options: Mapping[str, object]) -> DataSpec:
    """The `data` key, from options on the command line."""
    try:
        return DataSpec.model_validate(options)
    except ValidationError as errors:
        fault = first_fault(errors)
        raise InputError(f"--{fault.keys[0]}: {fault.cause}", remedy=fault.remedy) from None
