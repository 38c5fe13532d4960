"""The collapsed sampler and closed-form LOO, against dense algebra, quadrature and the general path."""

import numpy as np
import pytest
from modelling import build, fit, results
from scipy.special import logsumexp, softmax
from scipy.stats import halfnorm, multivariate_normal, norm

from bayeswf.compiler.pencil import Pencil
from bayeswf.inference.collapsed import attempt
from bayeswf.models.statements.normal.left_out import NormalRows
from bayeswf.models.statements.normal.terms import find_terms
from bayeswf.run.runner import RunOptions
from bayeswf.stats.diagnostics import summarise

ERRORS = 4.5  # Monte Carlo errors, for the worst of some tens of comparisons


def table(rows=36, seed=0):
    rng, at = np.random.default_rng(seed), np.arange(rows)
    g, h, x = at % 9, at % 4, rng.normal(size=rows)
    y = 1 + x + rng.normal(size=9)[g] + rng.normal(size=4)[h] + rng.normal(size=rows)
    return {"y": y, "x": x, "g": g, "h": h, "t": at, "se": rng.uniform(0.5, 2, rows), "p": np.exp(y)}


def same(labels):
    return (labels[:, None] == labels).astype(float)


def loo_by_quadrature(y, covariances, log_priors):
    """Each row's log density given the others, over a grid of scales (Sundararajan and Keerthi 2001)."""
    log_posterior, given_others = [], []
    for covariance, log_prior in zip(covariances, log_priors, strict=True):
        precision = np.linalg.inv(covariance)
        own, pull = np.diag(precision), precision @ y
        log_posterior.append(log_prior + (np.linalg.slogdet(precision)[1] - y @ pull) / 2)
        given_others.append((np.log(own / (2 * np.pi)) - pull**2 / own) / 2)
    log_posterior = np.array(log_posterior)[:, None]
    return logsumexp(log_posterior) - logsumexp(log_posterior - np.array(given_others), axis=0)


def loo(folder, columns, model, data=None, **keys):
    found = results(folder, columns, {"m": model}, data, validation="loo", **keys)
    return found.validation["loo"].models["m"], found.models["m"]


def assert_same_posterior(one, other):
    for name, own in one.items():
        assert abs(own["mean"] - other[name]["mean"]) < ERRORS * np.hypot(own["mcse"], other[name]["mcse"]), name
        # The rank of the one's quantile among the other's draws has a binomial error.
        error = np.sqrt(0.05 * 0.95 * (1 / own["ess_tail"] + 1 / other[name]["ess_tail"]))
        assert abs(np.mean(other[name]["draws"] < own["q5"]) - 0.05) < ERRORS * error, name


def summaries(posterior):
    draws = posterior.parameters(defined=False)
    found = summarise(np.array(list(draws.values())), posterior.health.chains)
    return {name: {key: found[key][at] for key in found} | {"draws": draws[name]} for at, name in enumerate(draws)}


SCALES = "s ~ half_normal(1)\ntau ~ half_normal(1)\n"


@pytest.mark.parametrize(
    ("text", "scales"),
    [
        ("a ~ normal(0, 1)\nz[g] ~ normal(0, 1)\nu[g] = a + tau * z[g]\ny ~ normal(u[g] / 2, s * se)", ["s", "tau"]),
        ("a ~ student_t(3, 0, 1)\nu[g] ~ normal(a, tau)\nlog(p) ~ normal(u[g] * x, s)", ["s", "tau"]),
        ("a ~ normal(0, 1)\nz[g] ~ normal(0, tau)\ny ~ normal(a * z[g], s)", ["s", "tau", "a"]),
        ("a ~ normal(0, 1)\nb ~ normal(0, tau)\ny ~ normal(a * exp(b * x), s)", ["s", "tau", "b"]),
        ("a ~ normal(0, 1)\nb ~ normal(0, tau)\ny ~ normal(a + b * x, s * exp(b))", ["s", "tau", "b"]),
        ("a ~ normal(0, 1)\nb ~ normal(0, tau)\nc ~ laplace(b, 1)\ny ~ normal(a + c, s)", ["s", "tau", "b", "c"]),
        ("a ~ normal(0, tau, lower=0)\ny ~ normal(a, s)", None),
        ("a ~ normal(0, tau)\ny ~ student_t(4, a, s)", None),
        ("a ~ normal(0, tau)\ny ~ normal(a, s, lower=-20)", None),
    ],
)
def test_the_vector_is_found_from_the_graphs(text, scales, tmp_path):
    terms = find_terms(build(tmp_path, table(), SCALES + text)[0].program)
    assert (terms and sorted(terms.scales)) == (scales and sorted(scales))


@pytest.mark.parametrize("offset", [0, 1e9])
@pytest.mark.parametrize("centred", [True, False])
def test_the_collapsed_density_is_the_marginal_normal(centred, offset, tmp_path):
    data = table()
    effects = "u[g] ~ normal(0, tau)" if centred else "z[g] ~ normal(0, 1)\nu[g] = tau * z[g]"
    text = f"""{SCALES}{effects}
        a ~ normal({offset:.0f} - b, 3)
        b ~ normal(0, 2)
        v[h] ~ normal(0, 1)
        y ~ normal(a + b * x + u[g] + v[h] * x, sqrt(s^2 + se^2))"""
    model, rows = build(tmp_path, data | {"y": data["y"] + offset}, text.replace("        ", ""))
    collapsed, points = model.density_on(rows).collapsed, np.random.default_rng(0).normal(size=(2, 5))
    collapsed = collapsed.centred(points[:, 0])
    scales, x = collapsed.scales(points), data["x"]
    values = zip(scales.sample.known["s"].values[0], scales.sample.known["tau"].values[0], strict=True)
    fixed = 9 + 4 * np.outer(x - 1, x - 1) + same(data["h"]) * np.outer(x, x) + np.diag(data["se"] ** 2)
    covariances = [fixed + tau**2 * same(data["g"]) + s**2 * np.eye(36) for s, tau in values]
    expected = [multivariate_normal.logpdf(data["y"], cov=each) for each in covariances]
    np.testing.assert_allclose(collapsed.log_density(points) - scales.log_prior, expected, atol=1e-5)


@pytest.mark.parametrize("shrunk", [False, True], ids=["pencil", "LAPACK"])
def test_many_predictors_agree_with_dense_algebra(shrunk, tmp_path):
    rng = np.random.default_rng(0)
    x, y = rng.normal(size=(100, 85)), rng.normal(size=100)
    priors = [f"b{k} ~ normal(0, {'tau' if shrunk and k else 1})" for k in range(85)]
    mean = " + ".join(f"b{k} * x{k}" for k in range(85))
    text = "\n".join([SCALES, *priors, f"y ~ normal({mean}, s)"])
    model, rows = build(tmp_path, {"y": y} | {f"x{k}": x[:, k] for k in range(85)}, text)
    collapsed, points = model.density_on(rows).collapsed, rng.normal(size=(2, 3))
    assert isinstance(collapsed.vectors, Pencil) != shrunk
    scales, position = collapsed.scales(points), np.empty((87, 3))
    collapsed.complete(points, rng, position)
    draws = collapsed.coordinates.unfold(position)
    given_others = NormalRows.of(collapsed.system, draws, rng, map).log_densities(rows)[0]
    for at, (s, tau) in enumerate(zip(draws.known["s"].values[0], draws.known["tau"].values[0], strict=True)):
        covariance = (x * np.r_[1, np.full(84, tau**2 if shrunk else 1)]) @ x.T + s**2 * np.eye(100)
        marginal = collapsed.log_density(points)[at] - scales.log_prior[at]
        assert marginal == pytest.approx(multivariate_normal.logpdf(y, cov=covariance), abs=1e-6)
        np.testing.assert_allclose(given_others[:, at], loo_by_quadrature(y, [covariance], [0]), atol=1e-6)


def test_loo_of_outlying_rows_with_effects_agrees_with_quadrature(tmp_path):
    data = table()
    data["y"][[3, 20]] += [12, -5]
    score, fitted = loo(tmp_path, data, SCALES + "a ~ normal(0, 5)\nu[g] ~ normal(a, tau)\ny ~ normal(u[g], s)")
    grid = [(s, tau) for s in np.linspace(0.8, 4.5, 45) for tau in np.arange(0.05, 4, 0.1)]
    covariances = (25 + tau**2 * same(data["g"]) + s**2 * np.eye(36) for s, tau in grid)
    exact = loo_by_quadrature(data["y"], covariances, halfnorm.logpdf(grid).sum(axis=1))
    assert (fitted.health.method, score.reliable, score.refits) == ("collapsed", True, 0)
    assert score.troubles[0].repair == "new draws of the scales"
    assert score.mcse < 0.1 and abs(score.elpd - exact.sum()) < ERRORS * score.mcse
    np.testing.assert_allclose(score.pointwise.elpd, exact, atol=ERRORS * score.mcse)


@pytest.mark.slow
def test_an_outlier_among_thousands_of_groups_needs_no_refit(tmp_path):
    """The groups' means and the squares within them give the density of the rows at any scales."""
    rng, g = np.random.default_rng(0), np.arange(24_000) // 3
    y = rng.normal(size=8000)[g] + rng.normal(size=len(g))
    y[0] += 40
    s, tau = np.meshgrid(*[np.linspace(0.9, 1.15, 300)] * 2)

    def log_evidence(y, g):
        counts = np.bincount(g)
        means = np.bincount(g, y) / counts
        total = -(s**2 + tau**2 + ((y - means[g]) ** 2).sum() / s**2 + len(y) * np.log(2 * np.pi * s**2)) / 2
        for count in np.unique(counts):
            own, variance = means[counts == count], tau**2 + s**2 / count
            total -= (len(own) * np.log(count * variance / s**2) + (own**2).sum() / variance) / 2
        return logsumexp(total)

    score, _ = loo(tmp_path, {"y": y, "g": g}, SCALES + "u[g] ~ normal(0, tau)\ny ~ normal(u[g], s)")
    assert (score.reliable, score.refits) == (True, 0)
    exact = log_evidence(y, g) - log_evidence(y[1:], g[1:])
    assert score.pointwise.elpd[0] == pytest.approx(exact, abs=ERRORS * 0.05)


@pytest.mark.parametrize("seed", range(4))
def test_both_arms_get_their_mass_where_most_groups_have_one_row(seed, tmp_path):
    """The one pair of rows is close, which favours a small `s`. In the other arm `tau` is small."""
    y = np.r_[-0.958, -0.962, norm.ppf((np.arange(29) + 0.5) / 29)]
    data = {"y": y, "g": np.r_[0, np.arange(30)]}
    fitted = fit(tmp_path, data, "s, tau ~ lognormal(0, 2)\nu[g] ~ normal(0, tau)\ny ~ normal(u[g], s)", seed=seed)
    logs = np.array(np.meshgrid(*[np.linspace(-10, 2, 600)] * 2)).reshape(2, -1)
    s, tau = np.exp(logs)
    heights = norm.logpdf(logs, 0, 2).sum(axis=0) + norm.logpdf(y[0] - y[1], 0, np.sqrt(2) * s)
    heights += norm.logpdf(y[:2].mean(), 0, np.sqrt(tau**2 + s**2 / 2))
    heights += norm.logpdf(y[2:, None], 0, np.hypot(s, tau)).sum(axis=0)
    assert (fitted.health.method, fitted.health.reliable) == ("collapsed", True)
    found = summarise(np.log([fitted.parameters()[name] for name in ("s", "tau")]), fitted.health.chains)
    assert (np.abs(found["mean"] - logs @ softmax(heights)) < ERRORS * found["mcse"]).all()


@pytest.mark.parametrize("seed", [0, 1, 2, 10, 15, 30])
def test_loo_of_one_of_only_two_pairs_covers_both_arms(seed, tmp_path):
    """Without one of its rows, a single pair is left to tell `s` from `tau`."""
    y = np.r_[0.25, -0.54, 0.17, -0.53, norm.ppf((np.arange(58) + 0.5) / 58)]
    logs = np.array(np.meshgrid(*[np.linspace(-10, 2, 500)] * 2)).reshape(2, -1)
    s, tau = np.exp(logs)

    def pair(a, b):
        return norm.logpdf(a - b, 0, np.sqrt(2) * s) + norm.logpdf((a + b) / 2, 0, np.sqrt(tau**2 + s**2 / 2))

    single = norm.logpdf(y[:, None], 0, np.hypot(s, tau))
    rest = norm.logpdf(logs, 0, 2).sum(axis=0) + single[4:].sum(axis=0)
    pairs = pair(y[:2, None], y[2:4, None])
    exact = logsumexp(rest + pairs.sum(axis=0)) - logsumexp(rest + pairs[[1, 0, 1, 0]] + single[[2, 3, 0, 1]], axis=1)
    model = "s, tau ~ lognormal(0, 2)\nu[g] ~ normal(0, tau)\ny ~ normal(u[g], s)"
    score, _ = loo(tmp_path, {"y": y, "g": np.r_[0, 1, np.arange(60)]}, model, seed=seed)
    assert score.reliable
    assert score.pointwise.elpd[:4] == pytest.approx(exact, abs=ERRORS * 0.02)


def test_loo_of_a_walk_written_as_scalar_steps_agrees_with_quadrature(tmp_path):
    rng, t = np.random.default_rng(0), np.arange(50)
    y = np.cumsum(rng.normal(size=50)) + rng.normal(size=50) / 2
    steps = "".join(f"e{k} ~ normal(0, tau)\n" for k in range(1, 50))
    level = " + ".join(f"e{k} * (t >= {k})" for k in range(1, 50))
    text = f"s ~ lognormal(-0.5, 0.5)\ntau ~ half_normal(1)\na ~ normal(0, 5)\n{steps}y ~ normal(a + {level}, s)"
    score, _ = loo(tmp_path, {"y": y, "t": t}, text)
    grid = np.array([(s, tau) for s in np.linspace(-2.8, 0.7, 30) for tau in np.linspace(0.2, 2, 30)])
    covariances = (25 + tau**2 * np.minimum.outer(t, t) + np.exp(2 * s) * np.eye(50) for s, tau in grid)
    exact = loo_by_quadrature(y, covariances, norm.logpdf(grid[:, 0], -0.5, 0.5) + halfnorm.logpdf(grid[:, 1]))
    assert score.reliable and score.mcse < 0.1 and abs(score.elpd - exact.sum()) < ERRORS * score.mcse


def test_lgo_of_groups_that_cross_the_effects_agrees_with_quadrature(tmp_path):
    data, text = table(), SCALES + "v[h] ~ normal(0, 1000)\nu[g] ~ normal(0, tau)\ny ~ normal(v[h] + u[g], s)"
    score = results(tmp_path, data, {"m": text}, validation={"lgo": {"group": "g"}}).validation["lgo"].models["m"]
    grid = [(s, tau) for s in np.linspace(0.6, 2.8, 16) for tau in np.arange(0.1, 4, 0.2)]
    covariances = np.array([1e6 * same(data["h"]) + tau**2 * same(data["g"]) + s**2 * np.eye(36) for s, tau in grid])

    def log_evidence(kept):
        own, y = covariances[:, kept][:, :, kept], data["y"][kept]
        heights = -(np.linalg.slogdet(2 * np.pi * own)[1] + np.linalg.solve(own, y) @ y) / 2
        return logsumexp(heights + halfnorm.logpdf(grid).sum(axis=1))

    exact = sum(log_evidence(data["g"] >= 0) - log_evidence(data["g"] != group) for group in range(9))
    assert (score.reliable, score.integrated) == (True, 9)
    assert score.mcse < 0.15 and abs(score.elpd - exact) < ERRORS * score.mcse


def test_the_numbers_do_not_depend_on_jobs(tmp_path):
    model = {"formula": "y ~ x + (1 | g)"}
    one, other = (loo(tmp_path, table(), model, options=RunOptions(jobs=jobs, reuse=False)) for jobs in (1, 3))
    assert one[1].health.method == "collapsed" and repr(one) == repr(other)


def test_two_modes_are_left_to_the_general_sampler(tmp_path):
    text = "a ~ normal(0, 1)\nb ~ normal(0, 1)\ny ~ normal(a + b^2 * x, 0.5)"
    health = fit(tmp_path, table(), text, sampling={"draws": 200}).health
    assert health.method == "smc" and "NUTS met several modes" in health.remedies[0]


@pytest.mark.parametrize(
    ("text", "middle", "spread"),
    [
        ("m ~ normal(0, 1)\ns ~ lognormal(0, 2)\ny ~ normal(m, s)", 10, 0.6),
        ("m ~ normal(0, 1)\ntau ~ half_student_t(3, 1)\nu[g] ~ normal(0, tau)\ny ~ normal(m + u[g], 0.3)", 6, 0.3),
    ],
    ids=["noise", "effects"],
)
def test_a_scale_that_may_take_up_a_conflict_has_both_modes_weighed(text, middle, spread, tmp_path):
    y = middle + spread * norm.ppf((np.arange(20) + 0.5) / 20)
    model, rows = build(tmp_path, {"y": y, "g": np.arange(20) % 5}, text)
    collapsed = model.density_on(rows).collapsed
    grid = np.linspace(-5, 5, 500)
    heights = collapsed.log_density(grid[None])
    peaks = np.sort(heights[1:-1][(heights[1:-1] > heights[:-2]) & (heights[1:-1] > heights[2:])])
    assert len(peaks) == 2 and np.ptp(peaks) < 8
    exact = np.exp(logsumexp(heights[grid > 0]) - logsumexp(heights))
    for seed in range(8):
        proposal = attempt.walks.prepare(collapsed, True, rng := np.random.default_rng(seed)).proposal
        points = proposal.draw(4000, rng)
        weights = softmax(collapsed.log_density(points) - proposal.log_density(points))
        assert weights @ weights < 2 / 4000
        assert abs(weights @ (points[0] > 0) - exact) < ERRORS * np.linalg.norm(weights * ((points[0] > 0) - exact))


PRIORS = {"Intercept": "normal(0, 3)", "b": "normal(0, 2)", "sd": "half_student_t(3, 1)", "sigma": "exponential(1)"}
GENERAL = {
    "correlated": {"formula": "y ~ x + (x | g)", "priors": PRIORS | {"cor": "lkj(2)"}},
    "crossed, with a factor": {"formula": "log(p) ~ factor(h) + (1 | g)", "priors": PRIORS},
    "heavy priors and modelled noise": (
        "a ~ student_t(3, 5, 1)\nb ~ cauchy(0, 0.1)\nc ~ normal(0, 1)\nd ~ normal(0, 1)\n"
        "p ~ lognormal(a + b * x, se * exp(c + d * x))"
    ),
    "two responses": SCALES + "u[g] ~ normal(0, tau)\ny ~ normal(u[g], s)\nx ~ normal(u[g] / 2, 1)",
    "errors in series": (
        "a ~ normal(0, 3)\nr ~ uniform(-1, 1)\ns ~ exponential(1)\ny ~ normal(a + r * (lag(y, 1) - a), s)"
    ),
}


@pytest.mark.slow
@pytest.mark.parametrize("model", GENERAL.values(), ids=GENERAL)
def test_both_paths_give_the_same_posterior_evidence_and_score(model, tmp_path, monkeypatch):
    data, methods = {"time": "t"}, ["loo", "bayes_factor"]
    fast, general = (fit(tmp_path, table(), model, data, sampling={"method": each}) for each in ("collapsed", "nuts"))
    assert (fast.health.method, fast.health.reliable) == ("collapsed", True)
    assert_same_posterior(summaries(fast), summaries(general))
    ours = results(tmp_path, table(), {"m": model}, data, validation=methods).validation
    monkeypatch.setattr("bayeswf.evaluate.validation.loo.rows_left_out", lambda _: None)
    theirs = results(tmp_path, table(), {"m": model}, data, validation=methods, sampling={"method": "nuts"}).validation
    for method, field in zip(methods, ("elpd", "log_marginal_likelihood"), strict=True):
        one, other = ours[method].models["m"], theirs[method].models["m"]
        assert abs(getattr(one, field) - getattr(other, field)) < ERRORS * np.hypot(one.mcse, other.mcse), method


@pytest.mark.slow
def test_crossed_effects_drawn_in_parts_have_the_posterior_of_the_whole(tmp_path, monkeypatch):
    rng = np.random.default_rng(0)
    s, d, x = rng.integers(60, size=900), rng.integers(50, size=900), rng.normal(size=900)
    y = x + rng.normal(size=60)[s] / 2 + rng.normal(size=50)[d] + rng.normal(size=5)[d % 5] + rng.normal(size=900)
    data, model = {"y": y, "x": x, "s": s, "d": d, "k": d % 5}, {"formula": "y ~ x + (1 | s) + (1 | d) + (1 | k)"}
    whole = fit(tmp_path, data, model)
    monkeypatch.setattr(attempt, "SWEEP_OVERHEAD", 0)
    monkeypatch.setattr(attempt, "SWEEP_COST", 0)
    monkeypatch.setattr(attempt.walks, "prepare", None)
    in_parts = fit(tmp_path, data, model, seed=2)
    assert (in_parts.health.method, in_parts.health.reliable) == ("collapsed", True)
    assert_same_posterior(summaries(in_parts), summaries(whole))
