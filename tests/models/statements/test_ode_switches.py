"""Rates that jump, kink or pulse, and states of extreme size: densities and gradients against closed forms."""

import numpy as np
import pytest
from modelling import build
from models.statements.test_ode import TIME, ode
from scipy import special, stats
from scipy.integrate import quad

from bayeswf.compiler.graph import apply, leaf
from bayeswf.compiler.interpret import run
from bayeswf.models.statements.ode.intervals import enclose

T = np.array([1.0, 5, 12, 24, 60])
PRIORS = "a ~ normal(0, 1)\nb ~ normal(0, 1)\n"  # so that the sampler's coordinates are the values


def infused(t, start, end, k):
    """Under a unit inflow from `start` to `end`, and decay at the rate k."""
    return (np.exp(-k * (t - end).clip(0)) - np.exp(-k * (t - start).clip(0))) / k


def convolved(inflow, start, end, t):
    """Under any inflow that is nothing outside these times, and decay at the rate 0.1."""

    def until(time):
        return quad(lambda u: inflow(u) * np.exp(0.1 * (u - time)), start, min(end, time), epsabs=1e-13, epsrel=1e-12)

    return np.array([until(time)[0] if time > start else 0.0 for time in t])


def daily(t, a, b):
    half = np.arccos(a) * 24 / (2 * np.pi)
    return sum(infused(t, middle - half, middle + half, b) for middle in (6, 30, 54))


def thermostat(t, a, b):
    reached = np.log(10 / a) / 0.2
    return np.where(t < reached, 10 * np.exp(-0.2 * t), a * np.exp(-b * (t - reached)))


def brief_excess(t, a, b):
    """Ten times the time for which sin(t / 4) has exceeded a."""
    return 10 * b * 8 * np.arccos(a) * np.ceil((t / 4 - np.pi / 2) / (2 * np.pi))


def emptied_then_filled(t, a, b):
    """Falls to 0 and stays, until an inflow of b * t outgrows the outflow a."""
    falling = (1 + b * t**2 / 2 - a * t).clip(0)
    return np.where(t < a / b, falling, b * (t - a / b) ** 2 / 2)


def pulse(text, inflow, a, b, **others):
    """A smooth inflow that lies within half an hour of a."""
    states = {"x": (0, f"{text} - 0.1 * x"), **others}
    return states, (a, b), lambda t, a, b: convolved(lambda u: inflow(u, a, b), a - 0.5, a + 0.5, t)


CASES = {
    "an infusion": (
        {"x": (0, "where(8 < t < 8.25, a, 0) - b * x")}, (40, 0.1), lambda t, a, b: a * infused(t, 8, 8.25, b),
    ),
    "its start and length are parameters": (
        {"x": (0, "40 * (t >= a and t <= a + b) - 0.1 * x")}, (8, 0.01), lambda t, a, b: 40 * infused(t, a, a + b, 0.1),
    ),
    "its start is a column, and a row's time": (
        {"x": (0, "where(t < begins or t > begins + a, 0, 40) - b * x")}, (0.1, 0.1),
        lambda t, a, b: 40 * infused(t, 5, 5 + a, b),
    ),
    "a window written with abs": (
        {"x": (0, "40 * (abs(t - a) < b) - 0.1 * x")}, (8, 0.02), lambda t, a, b: 40 * infused(t, a - b, a + b, 0.1),
    ),
    "a window written as a polynomial": (
        {"x": (0, "40 * (t * t - 2 * a * t + a * a < b * b) - 0.1 * x")}, (8, 0.05),
        lambda t, a, b: 40 * infused(t, a - b, a + b, 0.1),
    ),
    "daily dosing": ({"x": (0, "(sin(2 * pi * t / 24) > a) - b * x")}, (0.99, 0.05), daily),
    "a triangle of kinks": pulse("max(0, 9 - abs(t - a) * b)", lambda u, a, b: max(0, 9 - abs(u - a) * b), 8, 36),
    "a root that starts at a parameter": (
        {"x": (0, "where(t > a, (t - a)^b, 0) / 50")}, (3, 0.6),
        lambda t, a, b: (t - a).clip(0) ** (b + 1) / (b + 1) / 50,
    ),
    "a root that ends at a parameter": (
        {"x": (0, "b * sqrt(max(a - t, 0))")}, (7, 0.5), lambda t, a, b: b * (a**1.5 - (a - t).clip(0) ** 1.5) / 1.5,
    ),
    "a threshold on the state": ({"x": (10, "where(x > a, -0.2, -b) * x")}, (3, 0.02), thermostat),
    "a kink in the state": (
        {"x": (10, "-b * min(x, a)")}, (3, 0.3),
        lambda t, a, b: np.where(t < (10 - a) / (a * b), 10 - a * b * t, a * np.exp(-b * t + (10 - a) / a)),
    ),
    "a state that only just passes a threshold": (
        {"x": (0, "10 * b * (s > a)"), "s": (0, "c / 4"), "c": (1, "-s / 4")}, (0.995, 0.1), brief_excess,
    ),
    "a state held at its threshold": ({"x": (1, "b * t - a * (x > 0)")}, (0.6, 0.03), emptied_then_filled),
    "two states held at once": (
        {"x": (1, "b * t - a * (x > 0)"), "z": (1, "0.1 - (z > 0)")}, (0.6, 0.03), emptied_then_filled,
    ),
    "a state that settles on a kink": (
        {"x": (0, "b * abs(a - x) * (1 - 2 * (x > a))")}, (3, 2), lambda t, a, b: a * (1 - np.exp(-b * t)),
    ),
    "a kink in rounding noise": (
        {"x": (1, "max(a * u - v, 0) - b * x"), "u": (1, "-u / 9"), "v": ("a", "-v / 9")}, (0.7, 0.1),
        lambda t, a, b: np.exp(-b * t),
    ),
    "a stiff system": (
        {"x": (0, "1e6 * (z - x)"), "z": (10, "where(z > a, -0.2, -b) * z")}, (3, 0.02), thermostat,
    ),
    "a bell": pulse("30 * exp(-((t - a) / b)^2)", lambda u, a, b: 30 * np.exp(-(((u - a) / b) ** 2)), 8, 0.05),
    "a bell in a state": pulse(
        "30 * exp(-((clock - a) / b)^2)", lambda u, a, b: 30 * np.exp(-(((u - a) / b) ** 2)), 8, 0.05, clock=(0, "1"),
    ),
    "two sigmoids of a state": pulse(
        "9 * (inv_logit(b * (clock - a)) - inv_logit(b * (clock - a - 0.1)))",
        lambda u, a, b: 9 * (special.expit(b * (u - a)) - special.expit(b * (u - a - 0.1))), 8, 80, clock=(0, "1"),
    ),
    "two sigmoids": pulse(
        "9 * (inv_logit(b * (t - a)) - inv_logit(b * (t - a - 0.1)))",
        lambda u, a, b: 9 * (special.expit(b * (u - a)) - special.expit(b * (u - a - 0.1))), 8, 100,
    ),
    "a spike after a delay": (
        {"x": (0, "where(t > a, b * (t - a) * exp(-b * (t - a)), 0)")}, (8, 500), lambda t, a, b: (t > a) / b,
    ),
}  # fmt: skip

EXTREMES = {
    "decay to e^-300": ({"x": ("a", "-b * x")}, (2, 5), lambda t, a, b: a * np.exp(-b * t)),
    "decay fed by another": (
        {"x": (0, "a * z - b * x"), "z": (1, "-a * z")}, (1, 3),
        lambda t, a, b: a / (b - a) * (np.exp(-a * t) - np.exp(-b * t)),
    ),
    "a pool 1e-30 of another": (
        {"x": (0, "1e-30 * z * (1 + cos(a * t))"), "z": ("b", "0")}, (2, 5),
        lambda t, a, b: 1e-30 * b * (t + np.sin(a * t) / a),
    ),
}  # fmt: skip


@pytest.fixture(autouse=True)
def numba_is_told_not_to_compile(monkeypatch):
    """The solver for switches is first compiled here, and must be in spite of that."""
    monkeypatch.setenv("NUMBA_DISABLE_JIT", "1")


def assert_matches(folder, states, values, solution, likelihood, log_lik, y):
    model, rows = build(folder, {"t": T, "y": y, "begins": 5}, ode(PRIORS + likelihood, **states), TIME)
    values = np.array(values, dtype=float)
    logp, gradient = model.density_on(rows).entry().evaluate(values[:, None])
    assert logp[0] - stats.norm.logpdf(values).sum() == pytest.approx(log_lik(solution(T, *values)), abs=2e-3)
    for k, shift in enumerate(np.diag(1e-5 * np.minimum(values, 1))):
        ahead, behind = log_lik(solution(T, *(values + shift))), log_lik(solution(T, *(values - shift)))
        assert gradient[k, 0] + values[k] == pytest.approx((ahead - behind) / (2 * shift[k]), rel=2e-3, abs=1e-4)
    sample = model.prior(rows, 1, np.random.default_rng(0), dict(zip("ab", values, strict=True)))
    return sample.value("x", rows)[:, 0]


@pytest.mark.parametrize("name", CASES)
@pytest.mark.slow
def test_every_change_in_a_rate_is_found(tmp_path, name):
    _, values, solution = CASES[name]
    exact = solution(T, *values)
    y = exact + 1
    found = assert_matches(tmp_path, *CASES[name], "y ~ normal(x, 1)", lambda x: stats.norm.logpdf(y, x).sum(), y)
    np.testing.assert_allclose(found, exact, rtol=1e-4, atol=1e-8)


@pytest.mark.parametrize("name", EXTREMES)
def test_a_state_on_the_log_scale_is_followed_however_small(tmp_path, name):
    _, values, solution = EXTREMES[name]
    exact = solution(T, *values)
    y = exact * 2

    def log_lik(x):
        return stats.lognorm.logpdf(y, 1, scale=x).sum()

    found = assert_matches(tmp_path, *EXTREMES[name], "y ~ lognormal(log(x), 1)", log_lik, y)
    np.testing.assert_allclose(found, exact, rtol=1e-3)


@pytest.mark.slow
def test_a_state_grows_back_from_a_deep_trough(tmp_path):
    def solution(t, a, b):
        return np.exp(-a * t.clip(max=30) + b * (t - 30).clip(0))

    y, states = np.full(len(T), 2), {"x": (1, "where(t < 30, -a, b) * x")}
    found = assert_matches(
        tmp_path, states, (2, 2), solution, "y ~ normal(x, 1)", lambda x: stats.norm.logpdf(y, x).sum(), y
    )
    assert found[-1] == pytest.approx(1, rel=1e-3)


@pytest.mark.slow
def test_a_dose_can_lift_a_state_off_its_threshold(tmp_path):
    columns = {"t": [0, 1, 5, 6, 7, 20], "y": 0, "amount": [2, 0, 0, 3, 0, 0]}
    equations = ode(
        "a ~ normal(0, 1)\ny ~ normal(x, 1)", 0, [{"state": "x", "amount": "amount"}], x=(0, "0.1 - a * (x > 0)")
    )
    model, rows = build(tmp_path, columns, equations, TIME)
    found = model.prior(rows, 1, np.random.default_rng(0), {"a": 1.1}).value("x", rows)[:, 0]
    np.testing.assert_allclose(found, [2, 1, 0, 3, 2, 0], atol=1e-9)


def test_intervals_enclose_every_value():
    x, until, rng = leaf("x"), leaf("until"), np.random.default_rng(0)
    inner = [x, 2 - x * x, apply("sin", 3 * x), 1 / (x - 0.3)]
    names = ["sin", "cos", "exp", "log", "log1p", "sqrt", "square", "abs", "tanh", "inv_logit", "Phi"]
    roots = [apply(name, u) for name in names for u in inner]
    roots += [apply("^", u, power) for u in inner for power in (3, 4, 0.7, -1.5)]
    low = rng.normal(0, 2, (1, 300))
    high = low + rng.exponential(1, low.shape)
    values = run(roots, lambda _: low + np.linspace(0, 1, 41)[:, None] * (high - low))
    for found, interval in zip(values, enclose(roots, {x: (x, until)}), strict=True):
        least, most = run(interval, {x: low, until: high}.get)
        with np.errstate(all="ignore"):
            slack = 1e-6 * (1 + np.abs(found))
            assert not np.any((found < least - slack) | (found > most + slack))
