"""A brms user's formula is refused with what to write instead, and that can be written."""

import numpy as np
import pytest
from modelling import build

from bayeswf.core.errors import InputError

RNG = np.random.default_rng(0)
DATA = {name: RNG.normal(size=24) for name in "yvxz"} | {
    "o": [1, 2, 3] * 8,
    "g": list("abcd") * 6,
    "h": list("ab") * 12,
}


@pytest.mark.parametrize(
    ("written", "advice"),
    [
        ("y ~ (x | gr(g, cor = FALSE))", "(x || g)"),
        ("y ~ (x | mm(g, h, cor = FALSE))", "(x || g)"),
        ('y ~ (x | gr(g, id = "a"))', "(x + z | g)"),
        ("y ~ mo(o) * x", "mo(o) + factor(o):x"),
        ("y ~ (mo(o) | g)", "mo(o) + (1 | g:o)"),
        ("y ~ s(x, fx = TRUE)", "bs(x, df=5)"),
        ("y ~ gp(x, z, iso = FALSE)", "t2(x, z)"),
        ("y ~ poly(x, 2, raw = TRUE)", "x + I(x^2)"),
        ("y ~ scale(x, scale = FALSE)", "I(x - mean(x))"),
        ("y ~ scale(x, center = FALSE)", "I(x / sd(x))"),
    ],
)
def test_the_terms_that_are_advised_can_be_used(tmp_path, written, advice):
    with pytest.raises(InputError) as caught:
        build(tmp_path, DATA, {"formula": written})
    assert advice in caught.value.remedy
    build(tmp_path, DATA, {"formula": f"y ~ {advice}"})


@pytest.mark.parametrize(
    ("written", "advice"),
    [
        ("mvbind(y, v) ~ x + set_rescor(FALSE)", "always correlated"),
        ("bf(mvbind(y, v) ~ x) + set_rescor(TRUE)", "mvbind(a, b) ~ x has correlated errors"),
        ("bf(y ~ x) + bf(v ~ z)", "a line for each"),
        ("bf(y ~ x, sigma ~ z)", "[y ~ x, sigma ~ x]"),
        ("y ~ x, sigma ~ z", "[y ~ x, sigma ~ x]"),
        ("bf(y ~ a * x, a ~ 1, nl = TRUE)", "a prior for each parameter"),
        ("y ~ s(x) * g", "by=group"),
        ('y ~ (1 | gr(g, dist = "student"))', "student_t"),
        ("y ~ (1 | gr(g, by = h))", "tau[stratum]"),
        ('y ~ (1 | gr(g, cvo = "kin.csv"))', "cov"),
    ],
)
def test_the_advice_suits_what_was_written(tmp_path, written, advice):
    with pytest.raises(InputError) as caught:
        build(tmp_path, DATA, {"formula": written})
    assert advice in caught.value.remedy
