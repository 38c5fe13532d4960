"""The names in a workflow that may be columns, found before any table is read, to tell its header from a title."""

import re

from bayeswf.language.syntax import IDENTIFIER
from bayeswf.workflow.spec import Workflow

_TOKEN = re.compile(rf"""\#[^\n]*|"[^"]*"|'[^']*'|`(?P<quoted>[^`]+)`|(?P<plain>{IDENTIFIER})(?P<call>\s*\()?""")


def mentioned_names(workflow: Workflow) -> set[str]:
    """The names of parameters are among them; those of functions, and labels, are not."""
    data = workflow.data
    found = {data.time, data.series, *data.id, *data.categorical, *data.levels}
    for model in workflow.models.values():
        found.add(model.group)
        for text in (*model.formula, model.model or ""):
            found.update(token["quoted"] or token["plain"] for token in _TOKEN.finditer(text) if not token["call"])
    return {name for name in found if name}
