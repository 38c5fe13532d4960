"""The capability of draws whose rows are tied by discrete parameters that are summed out."""

from typing import Protocol

from bayeswf.core.arrays import Ints


class TiedRows[D](Protocol):
    """A row's score and CDF have those parameters summed out given the other training rows.

    So weights leave a row out of the other parameters alone, while means and replicates use the values that were drawn.
    """

    def blind_to(self, rows: Ints) -> D:
        """For predicting these rows together: with their discrete parameters drawn without them."""

    def blind_to_each(self) -> D:
        """The same for any rows, each on its own."""
