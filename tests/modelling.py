"""Workflows from a few lines of text and a dict of columns."""

import numpy as np
import pandas as pd
import yaml

from bayeswf.run.context import RunContext
from bayeswf.run.runner import RunOptions, prepare, run


def write(folder, columns, models, data=None, **keys):
    pd.DataFrame(columns).to_csv(folder / "data.csv", index=False)
    content = {"data": {"path": "data.csv", **(data or {})}, "models": models, "validation": "none", **keys}
    (folder / "workflow.yaml").write_text(yaml.safe_dump(content, sort_keys=False, allow_unicode=True, width=10_000))
    return folder / "workflow.yaml"


def spec(model):
    return {"model": model} if isinstance(model, str) else model


def build(folder, columns, model, data=None, **keys):
    """The one model of a workflow, and its rows."""
    study = prepare(write(folder, columns, {"m": spec(model)}, data, **keys)).study
    return study.models["m"], study.rows


def fit(folder, columns, model, data=None, seed=1, **keys):
    model, rows = build(folder, columns, model, data, **keys)
    with RunContext(seed) as context:
        return context.fit(model, rows, "test")


def results(folder, columns, models, data=None, options=None, **keys):
    path = write(folder, columns, {name: spec(model) for name, model in models.items()}, data, **keys)
    return run(prepare(path), options or RunOptions()).results


def points(density, count=5, seed=0, spread=0.7):
    rng = np.random.default_rng(seed)
    return np.array([density.start(rng, spread) for _ in range(count)]).T


def assert_gradient_is_right(density, position, rtol=1e-5):
    entry, step = density.entry(), 1e-5
    logp, gradient = entry.evaluate(position)
    assert np.isfinite(logp).all()
    for k, shift in enumerate(np.eye(len(position))[:, :, None] * step):
        slope = (entry.evaluate(position + shift)[0] - entry.evaluate(position - shift)[0]) / (2 * step)
        np.testing.assert_allclose(gradient[k], slope, rtol=rtol, atol=rtol * np.abs(gradient).max())


def log_jacobian(density, point, step=1e-6):
    """Of the map from one point's coordinates to the parameters' values, by differences."""
    shifts = np.eye(len(point)) * step
    ahead, behind = (np.array([*density.values(point[:, None] + s).values()]) for s in (shifts, -shifts))
    return np.linalg.slogdet((ahead - behind) / (2 * step))[1]
