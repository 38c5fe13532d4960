"""ODE solutions and gradients against closed forms and SciPy."""

from dataclasses import replace

import numpy as np
import pytest
from modelling import assert_gradient_is_right, build, fit, points, results
from scipy.integrate import solve_ivp

from bayeswf.core.errors import InputError

TIME = {"time": "t"}


def ode(statements, start=0, doses=(), **states):
    equations = {name: {"initial": initial, "rate": rate} for name, (initial, rate) in states.items()}
    return {"model": statements, "ode": {"start": start, "states": equations, "doses": list(doses)}}


def solution(model, rows, **truth):
    return model.prior(rows, 1, np.random.default_rng(0), truth).expectation(rows)["y"][:, 0]


def test_logistic_growth_at_shuffled_irregular_and_repeated_times(tmp_path):
    t = np.array([7.5, 0, 0.01, 3, 3, 25, 1.2])
    text = "r ~ lognormal(0, 0.2)\nn0 ~ lognormal(1, 0.2)\ny ~ normal(N, 1)"
    model, rows = build(tmp_path, {"t": t, "y": t}, ode(text, N=("n0", "r * N * (1 - N / 50)")), TIME)
    np.testing.assert_allclose(solution(model, rows, r=0.6, n0=5), 50 / (1 + 9 * np.exp(-0.6 * t)), rtol=1e-6)
    assert_gradient_is_right(density := model.density_on(rows), points(density), rtol=1e-4)


def test_series_have_their_own_parameters_columns_and_doses(tmp_path):
    t = np.array([0, 1, 4, 4.5, 9, 0, 2, 6])
    columns = {"t": t, "who": [*"aaaaabbb"], "size": [1] * 5 + [2] * 3, "amount": [10, "", 5, 0, 0, 20, 0, 0]}
    columns["y"] = ["", 1, "", 1, 1, "", 1, 1]
    text = "ka[who] ~ lognormal(0, 0.2)\nke ~ lognormal(-2, 0.2)\ny ~ normal(blood / size, 1)"
    equations = ode(
        text,
        doses=[{"state": "gut", "amount": "amount"}],
        gut=(0, "-ka[who] * gut"),
        blood=(0, "ka * gut - ke * blood"),
    )
    model, rows = build(tmp_path, columns, equations, TIME | {"series": "who"})

    def bateman(dose, ka, since):
        return dose * ka / (ka - 0.2) * (np.exp(-0.2 * since.clip(0)) - np.exp(-ka * since.clip(0)))

    first, second = t[[1, 3, 4]], t[[6, 7]]
    expected = [*(bateman(10, 1.5, first) + bateman(5, 1.5, first - 4)), *bateman(20, 0.7, second) / 2]
    assert rows.tolist() == [1, 3, 4, 6, 7]
    np.testing.assert_allclose(solution(model, rows, **{"ka[a]": 1.5, "ka[b]": 0.7, "ke": 0.2}), expected, rtol=1e-6)
    assert_gradient_is_right(density := model.density_on(rows), points(density), rtol=1e-4)


def test_a_rate_may_depend_on_time(tmp_path):
    t = np.linspace(2.5, 20, 8)
    model, rows = build(
        tmp_path,
        {"day": t, "y": t},
        ode("w ~ normal(1, 0.1)\ny ~ normal(x, 1)", 2, x=(1, "cos(w * t)")),
        {"time": "day"},
    )
    np.testing.assert_allclose(solution(model, rows, w=0.9), 1 + (np.sin(0.9 * t) - np.sin(1.8)) / 0.9, atol=1e-5)


def test_robertsons_stiff_system_matches_radau(tmp_path):
    t = np.geomspace(1e-3, 1e5, 9)
    text = "k1 ~ lognormal(log(0.04), 0.1)\nk2 ~ lognormal(log(3e7), 0.1)\nk3 ~ lognormal(log(1e4), 0.1)\n"
    rates = {"a": (1, "-k1 * a + k3 * b * c"), "b": (0, "k1 * a - k3 * b * c - k2 * b^2"), "c": (0, "k2 * b^2")}
    model, rows = build(tmp_path, {"t": t, "y": t * 0}, ode(text + "y ~ normal(a + 1e4 * b, 0.1)", **rates), TIME)

    def robertson(_, s):
        return [-0.04 * s[0] + 1e4 * s[1] * s[2], 0.04 * s[0] - 1e4 * s[1] * s[2] - 3e7 * s[1] ** 2, 3e7 * s[1] ** 2]

    exact = solve_ivp(robertson, (0, t[-1]), [1, 0, 0], "Radau", t, rtol=1e-10, atol=1e-14).y
    np.testing.assert_allclose(solution(model, rows, k1=0.04, k2=3e7, k3=1e4), exact[0] + 1e4 * exact[1], rtol=1e-5)
    density = model.density_on(rows)
    strict = type(density)(replace(density.coordinates, tolerance=1e-11))
    position = points(density)
    assert_gradient_is_right(strict, position, rtol=1e-4)
    np.testing.assert_allclose(density.entry().evaluate(position)[1], strict.entry().evaluate(position)[1], atol=1e-3)


def test_a_solution_that_blows_up_is_rejected_and_counted(tmp_path):
    equations = ode("k ~ normal(0, 1)\ny ~ normal(x, 1)", x=(1, "k * x^2"))
    model, rows = build(tmp_path, {"t": [0.25, 2], "y": [1, 1]}, equations, TIME)
    found = solution(model, rows, k=1)
    assert found[0] == pytest.approx(4 / 3, rel=1e-6)
    assert np.isnan(found[1])
    entry = model.density_on(rows).entry()
    assert np.isfinite(entry.evaluate(np.array([[1.0, -1.0]]))[0]).tolist() == [False, True]
    assert entry.failures[0] == 1


def test_a_tolerance_too_loose_for_the_data_is_tightened(tmp_path):
    t = np.arange(1.0, 9.0) * 10
    y = np.cos(t) + np.random.default_rng(0).normal(0, 2e-6, len(t))
    text = "w ~ normal(1, 1e-5)\ny ~ normal(x, 2e-6)"
    posterior = fit(
        tmp_path,
        {"t": t, "y": y},
        ode(text, x=(1, "w * v"), v=(0, "-w * x")),
        TIME,
        sampling={"chains": 2, "draws": 800},
    )
    assert "tighter ODE tolerance" in posterior.health.remedies
    assert posterior.health.reliable


def test_autocorrelated_errors_are_recovered_and_win(tmp_path):
    rng, t = np.random.default_rng(4), np.linspace(0.2, 16, 80)
    errors = np.zeros(len(t))
    for k in range(len(t)):
        errors[k] = 0.8 * errors[k - 1] + rng.normal(0, 0.5)
    priors = "k ~ lognormal(-1.5, 1)\nsigma ~ half_normal(2)\n"
    carried = "rho ~ uniform(-1, 1)\nresidual = y - x\ny ~ normal(x + rho * lag(residual, 1, fill=0), sigma)"
    models = {
        "additive": ode(priors + "y ~ normal(x, sigma)", x=(30, "-k * x")),
        "carried": ode(priors + carried, x=(30, "-k * x")),
    }
    found = results(tmp_path, {"t": t, "y": 30 * np.exp(-0.2 * t) + errors}, models, TIME, validation="loo")
    rho = found.models["carried"].parameters["rho"]
    assert found.validation["loo"].best == "carried"
    assert abs(rho.mean - 0.8) < 3 * rho.sd


@pytest.mark.parametrize(
    ("states", "start", "data", "words"),
    [
        ({"x": (1, "-k * x * w")}, 0, TIME, "data.series"),
        ({"x": ("x", "-k * x")}, 0, TIME, "cannot depend on the state"),
        ({"x": (1, "-k * y")}, 0, TIME, "reads the response"),
        ({"x": (1, "-k * x")}, 1.5, TIME, "before the equations start"),
        ({"x": (1, "-k * x")}, 0, {}, "data.time"),
    ],
)
def test_unsound_equations_are_refused(tmp_path, states, start, data, words):
    with pytest.raises(InputError, match=words):
        build(
            tmp_path,
            {"t": [1, 2], "y": [1, 1], "w": [1, 2]},
            ode("k ~ half_normal(1)\ny ~ normal(x, 1)", start, **states),
            data,
        )
