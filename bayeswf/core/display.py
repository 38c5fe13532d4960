"""The methods by which a notebook shows a value.

They must be the value's own, but wording belongs to `report/`, far above. So that is found by name when it is asked
for, as a registry's entries are.
"""

from collections.abc import Collection
from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from pandas import DataFrame


def notebook() -> Any:
    return import_module("bayeswf.report.notebook")


class Displayed:
    def _repr_html_(self) -> str:
        return str(notebook().as_html(self))

    def _repr_pretty_(self, printer: Any, cycle: bool) -> None:
        """A notebook saves this text beside the HTML. The plain repr would fill it with every row's values."""
        printer.text(notebook().as_text(self))


class Tabled(Displayed):
    """Results, or a run with its results."""

    def to_frame(
        self,
        table: str = "comparison",
        *,
        models: str | Collection[str] = (),
        parameters: str | Collection[str] = (),
        interval: float = 0.9,
    ) -> "DataFrame":
        """One of the tables of `bayeswf show`, unrounded. Another interval needs a run, for its draws."""
        return notebook().as_frame(self, table, models, parameters, interval)
