"""A long likelihood in chunks: the same density as in one piece, and the same bits with any number of threads."""

import threading
from dataclasses import replace

import numpy as np
import pytest
from modelling import build, points

from bayeswf.compiler import chunks
from bayeswf.inference.threads import Pool
from bayeswf.run.context import RunContext

MODEL = {"formula": "y ~ x + (1 | g)", "family": "bernoulli"}


@pytest.fixture
def fitted(tmp_path):
    rng = np.random.default_rng(0)
    x = rng.normal(size=403)
    return build(tmp_path, {"x": x, "g": rng.integers(6, size=403), "y": (rng.logistic(x) > 0).astype(int)}, MODEL)


def test_chunks_give_the_whole_density_and_the_same_bits_with_any_helpers(fitted, monkeypatch):
    model, rows = fitted
    position = points(model.density_on(rows), 200)
    whole = model.density_on(rows).entry().evaluate(position)
    monkeypatch.setattr(chunks, "LEAST_ROWS", 50)
    density, before = model.density_on(rows), set(threading.enumerate())
    alone = density.entry().evaluate(position)
    for one, other in zip(whole, alone, strict=True):
        np.testing.assert_allclose(one, other, rtol=1e-10, atol=1e-10)

    def helped():
        entry = density.entry()
        return len(set(threading.enumerate()) - before), entry, entry.evaluate(position)

    with Pool(4) as pool:
        threads, entry, together = pool.submit(helped).result()
    assert threads == 4 and not set(threading.enumerate()) - before
    for result in (together, entry.evaluate(position)):  # the entry outlives its helpers
        assert all(np.array_equal(one, other) for one, other in zip(alone, result, strict=True))


def test_the_draws_of_a_chain_in_chunks_do_not_depend_on_jobs(fitted, monkeypatch):
    monkeypatch.setattr(chunks, "LEAST_ROWS", 150)
    model, rows = fitted
    sampling, positions = replace(model.sampling, chains=1, draws=50, warmup=50, remedies=0), []
    for jobs in (1, 2):
        with RunContext(1, jobs=jobs, reuse=False) as context:
            positions.append(context.fit(model, rows, "test", sampling=sampling).position)
    assert np.array_equal(*positions)
