"""Mass that settled draws can miss: combinations of spikes, a spike that no prior draw shows, and an improper tail."""

import numpy as np
import pytest
from modelling import fit
from scipy import stats

from bayeswf.inference.particles.margins import Margins
from bayeswf.stats.diagnostics import summarise

PLATEAU = "for (n in 1:N) target += log_mix(0.9, normal_lpdf(y[n] | a, 1), normal_lpdf(y[n] | 0, 5));"
ROWS = [1, 2, 0.5, 1.2, 0.3, 1.7]


def assert_share(posterior, held, exact):
    found = summarise(np.array([held], dtype=float), posterior.health.chains)
    assert posterior.health.reliable and abs(found["mean"][0] - exact) < 4 * found["mcse"][0]


def stan_fit(folder, parameters, model, y, method):
    pytest.importorskip("stanli")
    (folder / "m.stan").write_text(f"data {{ int N; vector[N] y; }} parameters {{ {parameters} }} model {{ {model} }}")
    return fit(folder, {"y": y}, {"stan": "m.stan"}, sampling={"method": method})


def test_a_histogram_has_the_density_of_its_draws():
    rng = np.random.default_rng(0)
    margins = Margins.fitted(rng.uniform(size=(1, 5000)) ** 2)
    widths = np.exp(-margins.log_density_along(0, margins.draw_along(0, rng, 20_000)))
    assert abs(widths.mean() - np.ptp(margins.edges)) < 4 * stats.sem(widths)
    assert np.isneginf(margins.log_density_along(0, np.array([-1.0, 2.0]))).all()


@pytest.mark.parametrize("count", [3, pytest.param(6, marks=pytest.mark.slow)])
def test_every_combination_of_spikes_gets_its_mass(tmp_path, count):
    y, labels = np.linspace(1, 2, count), list("abcdef")[:count]
    text = "b[g] ~ mixture(0.5, normal(0, 0.0001), normal(0, 1))\ny ~ normal(b[g], 1)"
    posterior = fit(tmp_path, {"g": labels, "y": y}, text, seed=0)
    spike, slab, health = stats.norm.pdf(y), stats.norm.pdf(y, 0, np.sqrt(2)), posterior.health
    for label, exact in zip(labels, spike / (spike + slab), strict=True):
        assert_share(posterior, np.abs(posterior.parameters()[f"b[{label}]"]) < 5e-4, exact)
    assert abs(health.log_normaliser - np.log((spike + slab) / 2).sum()) < 4 * health.log_normaliser_mcse


def test_a_spike_that_is_lighter_than_its_slab_gets_its_mass(tmp_path):
    text = "b ~ mixture(0.2, normal(0, 0.00001), normal(0, 1))\ny ~ normal(b, 1)"
    posterior = fit(tmp_path, {"y": [1.5, 0.5]}, text)
    odds = 0.25 * stats.norm.pdf(1, 0, np.sqrt(0.5)) / stats.norm.pdf(1, 0, np.sqrt(1.5))
    assert_share(posterior, np.abs(posterior.parameters()["b"]) < 1e-4, odds / (1 + odds))


@pytest.mark.parametrize("method", [None, "smc"])
def test_a_spike_at_zero_is_found_in_a_prior_that_cannot_be_drawn_from(tmp_path, method):
    model = "target += log_mix(0.5, normal_lpdf(a | 0, 0.00001), normal_lpdf(a | 0, 1)); y ~ normal(a, 1);"
    posterior = stan_fit(tmp_path, "real a;", model, [1.5, 0.5], method)
    odds = stats.norm.pdf(1, 0, np.sqrt(0.5)) / stats.norm.pdf(1, 0, np.sqrt(1.5))
    assert_share(posterior, np.abs(posterior.parameters()["a"]) < 1e-4, odds / (1 + odds))


@pytest.mark.parametrize("method", [None, "smc", "metropolis", "rejection"])
def test_a_peak_on_an_endless_plateau_is_improper(tmp_path, method):
    health = stan_fit(tmp_path, "real a;", PLATEAU, ROWS, method).health
    assert health.faults[0] == "the posterior seems improper: its density stops falling along a"


def test_a_vague_prior_ends_the_plateau(tmp_path):
    assert stan_fit(tmp_path, "real a;", "a ~ cauchy(0, 100);" + PLATEAU, ROWS, "smc").health.reliable


@pytest.mark.parametrize(("rows", "proper"), [(2, False), (4, True)])
def test_a_flat_scale_needs_enough_rows(tmp_path, rows, proper):
    health = stan_fit(tmp_path, "real a; real<lower=0> s;", "y ~ normal(a, s);", ROWS[:rows], "smc").health
    assert health.reliable == proper
    assert any("seems improper" in fault for fault in health.faults) != proper


@pytest.mark.slow
def test_modes_that_outnumber_the_parts_are_not_counted(tmp_path):
    text = "w ~ normal(0, 60)\ny ~ normal(sin(w * t), 0.1)"
    posterior = fit(tmp_path, {"y": [0.3, -0.2], "t": [1, 2]}, text, sampling={"method": "smc"})
    assert posterior.health.remarks["modes"] == "too many to count"
