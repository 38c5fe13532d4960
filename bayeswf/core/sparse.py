"""Rows of a design matrix in which each row uses only a few columns."""

import numpy as np

from bayeswf.core.arrays import Floats, Ints
from bayeswf.core.records import record


@record
class SparseRows:
    """Some rows of a design. Both arrays are rows by terms: a row adds `values[row, term]` to `columns[row, term]`."""

    values: Floats
    columns: Ints

    def add_cross_products(self, total: Floats) -> None:
        """Terms that keep to one column, such as slopes, take one matrix product. A factor's take a pass each."""
        steady = (self.columns == self.columns[0]).all(axis=0)
        dense, places = self.values[:, steady], self.columns[0, steady]
        np.add.at(total, (places[:, None], places), dense.T @ dense)
        for term in np.flatnonzero(~steady).tolist():
            own, products = self.columns[:, [term]], self.values[:, [term]] * self.values
            np.add.at(total, (own, self.columns), products)
            np.add.at(total, (places, own), products[:, steady])

    def times(self, vectors: Floats) -> Floats:
        """Rows by vectors, for `vectors` of columns by vectors."""
        product = np.zeros((len(self.values), vectors.shape[1]))
        for values, columns in zip(self.values.T, self.columns.T, strict=True):
            product += values[:, None] * vectors[columns]
        return product
