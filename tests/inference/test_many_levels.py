"""A few of many levels may miss the limits of R-hat and ESS by chance. Nothing else may."""

import numpy as np
import pytest
from scipy import stats
from scipy.signal import lfilter

from bayeswf.inference.convergence import diagnose, is_mixed, judge, worst_mixed
from bayeswf.stats.diagnostics import convergence
from bayeswf.stats.thresholds import MAX_RHAT, leeway


def chains(levels, ess):
    """Levels by four chains by 1,000 draws of an AR(1) process."""
    lag = (4000 - ess) / (4000 + ess)
    noise = np.random.default_rng(ess).standard_normal((levels, 4, 1200))
    return lfilter([np.sqrt(1 - lag**2)], [1, -lag], noise)[..., 200:]


def health_of(draws, name="u[{}]"):
    return diagnose({name.format(level): each.ravel() for level, each in enumerate(draws)}, 4)


def test_levels_that_miss_by_chance_are_no_fault_but_scalars_are():
    draws = chains(500, 1000)
    health = health_of(draws)
    assert health.max_rhat > MAX_RHAT and health.reliable and is_mixed(health)
    assert health.remarks["R-hat and ESS"].startswith(f"{health.strays} of 500 parameters")
    scalars = health_of(draws, "b_{}")
    assert not scalars.reliable and not is_mixed(scalars) and not scalars.remarks


def test_short_chains_of_independent_draws_are_seldom_at_fault_unless_one_is_astray():
    fits = np.random.default_rng(0).standard_normal((100, 10, 4, 200))
    healths = [health_of(draws, "b_{}") for draws in fits]
    assert sum(health.max_rhat > MAX_RHAT for health in healths) > 5
    assert sum(any("R-hat" in fault for fault in health.faults) for health in healths) <= 4
    fits[:20, 0, 0] += 0.7
    assert not any(health_of(draws, "b_{}").reliable for draws in fits[:20])


def test_one_level_far_astray_is_named():
    draws = chains(100, 2000)
    draws[7, 0] += 1
    health = health_of(draws)
    assert not is_mixed(health) and all("for u[7]" in fault for fault in health.faults) and len(health.faults) == 2


def test_many_levels_a_little_short_are_a_fault():
    assert not health_of(np.vstack([chains(80, 2000), chains(20, 330)])).reliable


def test_a_level_that_never_moves_is_a_fault():
    draws = chains(100, 2000)
    draws[3] = 0
    assert "u[3]" in health_of(draws).faults[0]


@pytest.mark.parametrize("levels", [20, 300, 10_000, 100_000])
def test_the_leeway_is_that_of_the_worst_of_so_many_chi_squares(levels):
    assert leeway(levels) == pytest.approx(stats.chi2.isf(0.05 / levels, 7) / stats.chi2.isf(0.05, 7), rel=0.12)


def test_an_ess_of_100_is_a_fault_among_any_number_of_levels():
    slow, names = convergence(chains(60, 100).reshape(60, -1), 4), np.char.add("u[", np.arange(20_000).astype(str))
    luckiest = np.argmin(np.maximum((slow["rhat"] - 1) / 0.01, 400 / np.minimum(slow["ess_bulk"], slow["ess_tail"])))
    sound = {"rhat": 1.002, "ess_bulk": 2000, "ess_tail": 2000}
    summary = {key: np.r_[slow[key][luckiest], np.full(len(names) - 1, sound[key])] for key in sound}
    assert not judge(names, summary, 4, 1000, 400).reliable


def test_the_levels_that_are_picked_for_diagnosis_hold_every_kind_of_fault():
    draws = chains(100, 1000)
    draws[0], draws[1, 0], draws[2] = 0, 0, chains(1, 100)
    draws[3, 0] *= 0.5
    draws[4] = 0.4 * chains(1, 20) + chains(1, 4000)
    np.testing.assert_array_equal(worst_mixed(draws.reshape(100, -1), 5), np.arange(5))
