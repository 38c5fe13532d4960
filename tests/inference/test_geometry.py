"""The preconditioner on normal densities whose precision is known, and the coordinates of nested effects."""

import numpy as np
import pytest
from modelling import assert_gradient_is_right, build, fit, log_jacobian, points
from scipy import sparse, special, stats

from bayeswf.compiler.entry import Entry
from bayeswf.inference.geometry import precondition
from bayeswf.inference.probing import probe
from bayeswf.inference.sparsity import Sparsity


class Normal:
    """A density that counts its gradients."""

    def __init__(self, precision):
        self.precision, self.calls = sparse.csr_array(precision), 0
        self.size = precision.shape[0]
        self.entry = Entry.calling(self.size, self.at)

    def at(self, x):
        self.calls += 1
        slope = -self.precision @ x
        return x @ slope / 2, slope

    def links(self, levels):
        upper = sparse.triu(self.precision, 1).tocoo()
        return np.array(upper.coords, dtype=np.int64)[:, np.isin(upper.coords, levels).all(axis=0)]

    def sparsity(self, *plates):
        return Sparsity(self.size, [plate[:, None] for plate in plates], self.links(np.concatenate(plates)))

    def mapped(self, sparsity):
        return precondition(self.entry, sparsity, np.random.default_rng(0).normal(0, 0.1, (self.size, 2)))

    def widths(self, affine):
        """The posterior SDs along its principal axes, in the map's coordinates."""
        matrix = affine.linear().apply(np.eye(self.size))
        assert affine.log_volume == pytest.approx(np.linalg.slogdet(matrix)[1])
        np.testing.assert_allclose(affine.transposed().apply(np.eye(self.size)), matrix.T, atol=1e-9)
        np.testing.assert_allclose(affine.linear().undo(matrix), np.eye(self.size), atol=1e-9)
        return np.linalg.eigvalsh(matrix.T @ (self.precision @ matrix)) ** -0.5


def effects(*labels, information=4.0):
    """The levels of each factor and then an intercept, all with unit priors; and each factor's coordinates."""
    count = len(labels[0])
    blocks = [sparse.coo_array((np.ones(count), (np.arange(count), each))) for each in (*labels, np.zeros(count, int))]
    design, ends = sparse.hstack(blocks), np.cumsum([block.shape[1] for block in blocks])
    plates = np.split(np.arange(ends[-1]), ends[:-1])[:-1]
    return Normal(information * design.T @ design + sparse.eye_array(ends[-1])), plates


def walk(steps, order=1):
    differences = sparse.eye_array(steps).tocsr()
    for _ in range(order):
        differences = differences[1:] - differences[:-1]
    return Normal(400 * differences.T @ differences + sparse.diags_array(np.linspace(1, 3, steps)))


def test_nested_levels_become_round_in_a_few_gradients():
    rows = np.arange(300)
    density, plates = effects(rows, rows // 3, rows // 12)
    np.testing.assert_allclose(density.widths(density.mapped(density.sparsity(*plates))), 1, rtol=1e-4)
    assert density.calls < 30


@pytest.mark.parametrize("order", [1, 2])
def test_a_band_becomes_round_at_a_cost_linear_in_its_length(order):
    short, long = walk(200, order), walk(20_000, order)
    np.testing.assert_allclose(short.widths(short.mapped(short.sparsity(np.arange(200)))), 1, rtol=1e-4)
    affine = long.mapped(long.sparsity(np.arange(long.size)))
    assert long.calls < 60 and len(affine.shears.rows) < 3 * order * long.size
    white = np.random.default_rng(1).normal(size=(long.size, 1))
    again = affine.transposed().apply(long.precision @ affine.linear().apply(white))
    np.testing.assert_allclose(again, white, atol=1e-3)


def test_large_crossed_factors_become_nearly_round_with_no_dense_factor():
    rng = np.random.default_rng(2)
    density, plates = effects(rng.integers(300, size=9000), rng.integers(220, size=9000))
    sparsity = density.sparsity(*plates)
    assert not sparsity.partition.is_complete
    affine = density.mapped(sparsity)
    widths = density.widths(affine)
    assert widths.max() / widths.min() < 2 and len(affine.shears.rows) < 10 * density.size


def test_levels_that_are_all_tangled_get_their_diagonal():
    rng = np.random.default_rng(3)
    home, away = (sparse.coo_array((np.ones(6000), (np.arange(6000), rng.integers(300, size=6000)))) for _ in "ha")
    density = Normal(4 * (home - away).T @ (home - away) + sparse.eye_array(300))
    sparsity = density.sparsity(np.arange(300))
    assert len(sparsity.partition.tangled) == 300
    widths = density.widths(density.mapped(sparsity))
    assert widths.max() / widths.min() < 2


def test_an_indefinite_curvature_still_gives_a_map_of_bounded_spread():
    density = Normal(walk(100).precision - 30 * sparse.eye_array(100))
    affine = density.mapped(density.sparsity(np.arange(100)))
    assert np.isfinite(affine.log_volume) and np.abs(affine.linear().apply(np.eye(100))).max() < 10


def test_coordinates_far_wider_than_one_are_not_cut_short():
    density, plates = effects(np.arange(100) // 2)
    density = Normal(density.precision / 50**2)
    draws = np.random.default_rng(0).multivariate_normal(np.zeros(51), np.linalg.inv(density.precision.toarray()), 16)
    affine = precondition(density.entry, Sparsity(51, [plates[0][:, None]]), draws.T)
    np.testing.assert_allclose(density.widths(affine), 1, rtol=1e-3)


@pytest.mark.parametrize("count", [120, 1500])
def test_probing_finds_the_links_of_nested_levels_in_any_order(count):
    rows, rng = np.arange(count), np.random.default_rng(4)
    density, _ = effects(rows, rows // 3, rows // 6)
    order = rng.permutation(density.size)
    density, levels = Normal(density.precision[order][:, order]), np.flatnonzero(order < len(order) - 1)
    found = probe(density.entry, rng.normal(size=density.size))
    assert found.plates[0].ravel().tolist() == levels.tolist()
    assert set(zip(*found.links, strict=True)) == set(zip(*density.links(levels), strict=True))
    assert density.calls < 2500


def test_probing_keeps_a_wide_regression_whole():
    design = np.random.default_rng(5).normal(size=(300, 250))
    density = Normal(design.T @ design)
    assert len(probe(density.entry, design[0]).partition.dense) == 250


NESTED = """
s ~ half_normal(1)
t ~ half_normal(1)
u[inner] ~ normal(0, s)
v[outer] ~ normal(0, t)
y ~ poisson(exp(2 + u[inner] + v[outer]))
"""


def nested_counts(count, seed=0):
    rng, inner = np.random.default_rng(seed), np.arange(count) // 2
    rate = np.exp(2 + rng.normal(0, 0.8, count)[inner] + rng.normal(0, 0.2, count)[inner // 3])
    return {"inner": inner, "outer": inner // 3, "y": rng.poisson(rate)}


def test_following_the_outer_effects_changes_no_density(tmp_path):
    data = nested_counts(24)
    model, rows = build(tmp_path, data, NESTED)
    plain = model.density_on(rows)
    before = points(plain, 8)
    density, position = plain.retuned(before)
    assert list(density.layout.priors["u"].ties) == ["v"] and density.tuning["ties"].any()
    np.testing.assert_allclose([*density.values(position).values()], [*plain.values(before).values()], atol=1e-12)
    assert_gradient_is_right(density, position)
    value = {name: draws[0] for name, draws in density.values(position).items()}
    u, v = np.array([value[f"u[{k}]"] for k in range(12)]), np.array([value[f"v[{k}]"] for k in range(4)])
    expected = stats.poisson.logpmf(data["y"], np.exp(2 + u[data["inner"]] + v[data["outer"]])).sum()
    expected += stats.norm.logpdf(u, 0, value["s"]).sum() + stats.norm.logpdf(v, 0, value["t"]).sum()
    expected += stats.halfnorm.logpdf([value["s"], value["t"]]).sum()
    logp = density.entry().evaluate(position)[0][0]
    assert logp - log_jacobian(density, position[:, 0]) == pytest.approx(expected, abs=1e-5)


@pytest.mark.slow
def test_short_trajectories_give_the_exact_posterior_of_a_large_round_regression(tmp_path):
    g = np.arange(900) % 300
    y = np.random.default_rng(6).poisson(np.exp(3 + np.random.default_rng(7).normal(size=300)[g] / 2))
    posterior = fit(tmp_path, {"g": g, "y": y}, "u[g] ~ normal(3, 1)\ny ~ poisson(exp(u[g]))")
    assert posterior.health.reliable and posterior.sample_stats["n_steps"].max() <= 7
    grid = np.linspace(0, 6, 6001)
    log_weights = np.bincount(g, y)[:, None] * grid - 3 * np.exp(grid) - (grid - 3) ** 2 / 2
    weights = special.softmax(log_weights, axis=1)
    mean = weights @ grid
    sd = np.sqrt(weights @ grid**2 - mean**2)
    draws = np.array([posterior.parameters()[f"u[{level}]"] for level in range(300)])
    assert np.abs((draws.mean(axis=1) - mean) / sd).max() < 4.5 / np.sqrt(posterior.health.min_ess)
    assert np.mean(draws.std(axis=1) / sd) == pytest.approx(1, abs=0.01)


def test_an_outer_scale_near_zero_mixes_well(tmp_path):
    health = fit(tmp_path, nested_counts(300), NESTED).health
    assert health.reliable and health.min_ess > 0.07 * health.chains * health.draws
