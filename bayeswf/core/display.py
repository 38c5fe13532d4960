"""The methods by which a notebook shows a value.

They must be the value's own, but wording belongs to `report/`, far above. So they import it when they are called,
which is the one exception that the import contracts allow.
"""

from collections.abc import Collection
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from pandas import DataFrame


class Displayed:
    def _repr_html_(self: Any) -> str:
        from bayeswf.report.notebook import as_html

        return as_html(self)

    def _repr_pretty_(self: Any, printer: Any, cycle: bool) -> None:
        """A notebook saves this text beside the HTML. The plain repr would fill it with every row's values."""
        from bayeswf.report.notebook import as_text

        printer.text(as_text(self))


class Tabled(Displayed):
    """Results, or a run with its results."""

    def to_frame(
        self: Any,
        table: str = "comparison",
        *,
        models: str | Collection[str] = (),
        parameters: str | Collection[str] = (),
        interval: float = 0.9,
    ) -> "DataFrame":
        """One of the tables of `bayeswf show`, unrounded. Another interval needs a run, for its draws."""
        from bayeswf.report.notebook import as_frame

        return as_frame(self, table, models, parameters, interval)
