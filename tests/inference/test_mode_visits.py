"""Chains have weighed a mode only if they went into it."""

import numpy as np

from bayeswf.compiler.affine import Affine
from bayeswf.inference.chains import Chains
from bayeswf.inference.convergence import diagnose
from bayeswf.inference.nuts.modes import Mode, are_weighed


def test_a_tail_that_reaches_the_fringe_of_another_mode_is_no_visit():
    rng = np.random.default_rng(0)
    heavy, light = rng.normal(size=(1, 200)), np.append(rng.normal(8, 1, 199), 2)[None]
    modes = [Mode(draws, Affine.identity(1), np.eye(1), mass) for draws, mass in ((heavy, 0), (light, np.log(0.03)))]
    staying = rng.normal(size=(1, 8000))
    crossing = staying + 8 * (rng.random(8000) < 0.03)
    for position, expected in ((staying, False), (crossing, True)):
        assert are_weighed(modes, Chains(position, {}, diagnose({"x": position[0]}, 4), {})) is expected
