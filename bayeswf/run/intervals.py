"""The intervals of a run's parameters, of any width, from its stored draws."""

import os
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from bayeswf.core.errors import InputError
from bayeswf.core.results import Results
from bayeswf.store import results_file

if TYPE_CHECKING:
    from bayeswf.run.finished import Run

type Source = "str | os.PathLike[str] | Run | Results"
"""A run, its folder, or its results alone."""


def results_of(source: Source) -> Results:
    if isinstance(source, str | os.PathLike):
        return results_file.read_results(Path(source))
    return source if isinstance(source, Results) else source.results


def parameter_ends(source: Source, wanted: Results, mass: float) -> dict[str, dict[str, tuple[float, float]]]:
    """For the models and parameters that `wanted` lists, the ends of the central interval that holds this mass."""
    fits, ends = run_of(source).fits, {}
    for name, model in wanted.models.items():
        if model.parameters:
            by_name = fits[name].parameters()
            draws = np.array([by_name[parameter] for parameter in model.parameters])
            with np.errstate(invalid="ignore"):
                lows, highs = np.quantile(draws, [(1 - mass) / 2, (1 + mass) / 2], axis=1).tolist()
            ends[name] = dict(zip(model.parameters, zip(lows, highs, strict=True), strict=True))
    return ends


def run_of(source: Source) -> "Run":
    from bayeswf.run.saved import reopen

    if isinstance(source, Results):
        raise InputError("Results alone hold 90% intervals, and no draws.", remedy="Give the run, or its folder.")
    return reopen(Path(source)) if isinstance(source, str | os.PathLike) else source
