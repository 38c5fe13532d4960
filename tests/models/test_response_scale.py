"""`response:` against densities that SciPy gives on the raw scale."""

import numpy as np
import pytest
from scipy import stats

from bayeswf.core.errors import InputError, Place
from bayeswf.core.table import Column, Table
from bayeswf.models.response import ResponseScale

Y, N = np.array([0.5, 2.0, 3.5, 9.0]), np.array([10.0, 20.0, 30.0, 40.0])
ROWS, PLACE = np.arange(4), Place("workflow.yaml", 3)


def table_of(y=Y):
    return Table({"y": Column(y), "n": Column(N)}, np.full(4, "data.csv", dtype=object), ROWS + 2, {})


@pytest.mark.parametrize(
    ("text", "exact"),
    [
        ("y", stats.norm.logpdf(Y)),
        ("log(y)", stats.lognorm.logpdf(Y, 1)),
        ("log10(y)", stats.lognorm.logpdf(Y, np.log(10))),
        ("scale(y)", stats.norm.logpdf(Y, Y[:3].mean(), Y[:3].std(ddof=1))),
        ("y / max(y)", stats.norm.logpdf(Y, 0, 3.5)),
        ("y / n", stats.norm.logpdf(Y, 0, N)),
        ("sqrt(y)", stats.chi2.logpdf(Y, 1) - np.log(2)),
    ],
)
def test_a_standard_normal_on_the_scale_has_the_known_raw_density(text, exact):
    table = table_of()
    scale = ResponseScale.read(text, table, PLACE).learnt_from(table, ROWS[:3])
    scale.check(table, ROWS)
    scored = scale.scored(table, ROWS)
    np.testing.assert_allclose(stats.norm.logpdf(scored) + scale.log_jacobian(table, ROWS), exact)
    np.testing.assert_allclose(scale.raw(scored[:, None], table, ROWS)[:, 0], Y)


@pytest.mark.parametrize(("text", "value"), [("log(y)", 0), ("sqrt(y)", 0), ("y^2", -2), ("log(y)", -1)])
def test_a_value_outside_the_scale_is_refused_by_line(text, value):
    table = table_of(np.array([1.0, 2.0, value, 4.0]))
    with pytest.raises(InputError, match="no finite value or slope") as caught:
        ResponseScale.read(text, table, PLACE).check(table, ROWS)
    assert caught.value.place.line == 4


@pytest.mark.parametrize(
    ("text", "said"),
    [("abs(y)", "turned back"), ("y + log(y)", "turned back"), ("3", "turned back"), ("z", "no column")],
)
def test_a_scale_with_no_way_back_is_refused(text, said):
    with pytest.raises(InputError, match=said):
        ResponseScale.read(text, table_of(), PLACE)
