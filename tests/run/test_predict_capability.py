"""Predictions and curves need no more of an adapter than a `Forecaster`. Data are simulated."""

from dataclasses import dataclass, replace
from types import SimpleNamespace

import numpy as np
import pytest
from run.test_predict import Case

import bayeswf
from bayeswf.core.protocols.model import DrawsOffers
from bayeswf.core.protocols.prediction import Forecast, PlotHints, ResponseForm, RowNeeds
from bayeswf.core.roles import ColumnRoles
from bayeswf.core.table import Table
from bayeswf.run.predict import curves


@dataclass
class Line:
    """y ~ normal(slope * x, 1), in NumPy."""

    table: Table
    slopes: np.ndarray

    needs = RowNeeds(["x"], ColumnRoles(numbers=frozenset({"x"})))
    plot_hints = PlotHints()

    @property
    def responses(self):
        return {"y": ResponseForm()}

    @property
    def size(self):
        return len(self.slopes)

    def predictable(self, table, rows, history):
        return rows, []

    def check(self, table, rows, wanted):
        pass

    def caveats(self, rows):
        return iter(())

    def on(self, table, seed):
        return replace(self, table=table)

    def select(self, draws):
        return replace(self, slopes=self.slopes[draws])

    def one_step(self, rows, rng):
        mean = np.outer(self.table.numbers("x")[rows], self.slopes)
        return {"y": (mean, rng.normal(mean))}

    def forecast(self, blocks, rng):
        for rows in blocks:
            mean, drawn = self.one_step(rows, rng)["y"]
            yield {"y": Forecast(mean, drawn, np.empty((*mean.shape, 0)))}


@pytest.fixture(scope="module")
def case(tmp_path_factory):
    return Case(
        tmp_path_factory, {"x": [0, 1, 2, 3], "y": [0, 2, 5, 6]}, {"m": "b ~ normal(0, 5)\ny ~ normal(b * x, 1)"}
    )


def with_offers(run, offers):
    fit = run.fits["m"]
    return replace(run, fits={"m": SimpleNamespace(model=fit.model, rows=fit.rows, offers=offers)})


def test_a_forecaster_written_in_numpy_predicts_and_is_plotted(case):
    line = Line(case.run.study.table, np.linspace(6, 8, 2001))
    run = with_offers(case.run, DrawsOffers(new_rows=line))

    table = bayeswf.predict_rows(run, case.file(x=[1, 10])).table
    assert table.expected.tolist() == pytest.approx([7, 70])
    assert table.expected_low.tolist() == pytest.approx([6.1, 61])

    (plot,) = curves.fitted(run.fits["m"], None)
    (panel,) = plot.panels
    assert panel.expected[1] == pytest.approx(7 * panel.x, rel=1e-3)


def test_draws_without_one_are_refused_and_have_no_curves(case):
    run = with_offers(case.run, DrawsOffers())
    with pytest.raises(bayeswf.InputError, match="'m' cannot predict new rows"):
        bayeswf.predict_rows(run, case.file(x=[1]))
    assert curves.fitted(run.fits["m"], None) == []
