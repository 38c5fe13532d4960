"""The methods by which IPython and Jupyter show a value. They must be the value's own, but wording belongs to
`report/`, far above. So it is found by name when a notebook asks, as a registry's entries are."""

from importlib import import_module
from typing import Any


def notebook() -> Any:
    return import_module("bayeswf.report.notebook")


class Displayed:
    def _repr_html_(self) -> str:
        return str(notebook().as_html(self))

    def _repr_pretty_(self, printer: Any, cycle: bool) -> None:
        """A notebook saves this text beside the HTML. The plain repr would fill it with every row's values."""
        printer.text(notebook().as_text(self))
