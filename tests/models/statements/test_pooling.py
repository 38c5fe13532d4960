"""Effects written non-centred are pooled, just as those written centred are."""

import numpy as np
import pytest
from modelling import build, results

PRIORS = "a ~ normal(0, 1)\ns ~ half_normal(1)\nz[g] ~ normal(0, 1)\n"
COLUMNS = {"g": [0, 0, 0, 1, 1, 1, 2, 2, 3], "x": np.linspace(-1, 1, 9), "y": np.sin(np.arange(9))}


@pytest.mark.parametrize(
    ("lines", "is_pooled"),
    [
        ("y ~ normal(a + s * z[g], 1)", True),
        ("y ~ normal(a - s * x * z[g], 1)", True),
        ("u[g] = exp(a + z[g] / sqrt(s))\ny ~ normal(u[g], 1)", True),
        ("y ~ normal(a + 2 * z[g], s)", False),
        ("y ~ normal(a + s * exp(z[g]), 1)", False),
        ("y ~ normal(a + z[g] * exp(-s * x), 1)", False),
        ("y ~ normal(a + z[g] + s * x * z[g], 1)", False),
    ],
)
def test_levels_are_pooled_where_a_shared_parameter_scales_every_use(tmp_path, lines, is_pooled):
    model, _ = build(tmp_path, COLUMNS, PRIORS + lines)
    assert [info.name for info in model.parameter_info if not info.top_level] == ["z"] * is_pooled


def test_a_non_centred_level_is_scored_as_a_new_one(tmp_path):
    found = results(tmp_path, COLUMNS, {"m": PRIORS + "y ~ normal(a + s * z[g], 1)"}, validation="loo")
    assert {finding.code for finding in found.findings} & {"new-level", "scored-from-prior"} == {"new-level"}


def test_widening_doubles_the_spread_of_non_centred_effects_once(tmp_path):
    model, rows = build(tmp_path, COLUMNS, PRIORS + "u[g] = s * z[g]\ny ~ normal(a + u[g], 1)")
    before, after = (each.prior(rows, 9, np.random.default_rng(0)).parameters() for each in (model, model.widened(2)))
    np.testing.assert_allclose(after["u[1]"], 2 * before["u[1]"])
