"""Expectations and predictions for new rows, from a run's stored draws and encoding. Nothing is sampled afresh."""

from collections.abc import Iterator, Mapping, Sequence
from typing import TYPE_CHECKING

import numpy as np

from bayeswf.core.arrays import Ints
from bayeswf.core.display import Displayed
from bayeswf.core.errors import InputError, listing
from bayeswf.core.held import Source
from bayeswf.core.protocols.prediction import Forecast, Forecaster
from bayeswf.core.records import record
from bayeswf.core.results import Finding
from bayeswf.core.text import counted
from bayeswf.run.finished import Run
from bayeswf.run.predict import mix, paths
from bayeswf.run.predict.new_rows import NewRows, read_new_rows
from bayeswf.run.predict.summary import Response, ResponseSummary, summarise
from bayeswf.store.cache import digest

if TYPE_CHECKING:  # the report draws its curves through this package, and needs no pandas
    import pandas as pd

GROUPS = ("observed", "typical")  # a new group is one whose label the fit has not seen

_IN_RANGE = "Check that scales and probabilities stay in range at these values, and for new levels."
_FAULTS = {
    "no-prediction": Finding(
        code="no-prediction",
        severity="error",
        message="{response} has no prediction in {rows}: the model is undefined there in over 1% of draws.",
        advice=_IN_RANGE,
    ),
    "draws-set-aside": Finding(
        code="draws-set-aside",
        severity="warning",
        message="The model of {response} is undefined in a few draws of {rows}, and those draws were left out.",
        advice=_IN_RANGE,
    ),
    "no-mean": Finding(
        code="no-mean",
        severity="warning",
        message="{response} has no expectation in {rows}: the mean does not exist, or a few huge draws would carry it.",
        advice="Use the predicted median and interval. A student_t has a mean if the prior of nu has lower=1.",
    ),
}


@record(eq=False)
class Prediction(Displayed):
    """`table` has a row for each new row and response, and for each draw if draws were asked for.

    `weights` are the models' shares of the `draws` that the numbers rest on.
    """

    table: "pd.DataFrame"
    weights: Mapping[str, float]
    draws: int
    findings: tuple[Finding, ...]


@record(eq=False)
class Predictor:
    """Models and new rows that have passed every check."""

    new: NewRows
    models: Mapping[str, Forecaster]
    weights: Mapping[str, float]
    seed: int
    findings: tuple[Finding, ...]

    @property
    def size(self) -> int:
        return sum(model.size for model in self.models.values())

    @property
    def responses(self) -> list[Response]:
        models = list(self.models.values())
        return [Response.of(name, models) for name in models[0].responses]

    def _blocks(self) -> Iterator[paths.ForecastBlock]:
        rngs = [_rng(self.seed, "responses", name) for name in self.models]
        return paths.simulate(list(self.models.values()), self.new.table, self.new.wanted, rngs)

    def summary(self, interval: float) -> Prediction:
        """In the file's order. Intervals are central, and hold this share of the draws."""
        import pandas as pd

        if not 0 < interval < 1:
            raise InputError(f"The interval must lie between 0 and 1, and {interval:g} does not.", remedy="Try 0.9.")
        responses, blocks = self.responses, []
        summaries: dict[str, list[ResponseSummary]] = {response.name: [] for response in responses}
        for block, forecasts in self._blocks():
            blocks.append(block)
            for response in responses:
                summaries[response.name].append(summarise(response, forecasts[response.name], interval))
        rows = np.concatenate(blocks)
        frames, findings = [], list(self.findings)
        for response in responses:
            parts = summaries[response.name]
            frame = pd.DataFrame({"response": response.name, **_joined([part.columns for part in parts])}, index=rows)
            frames.append(frame.reindex(self.new.rows).assign(response=response.name))
            faults = _joined([part.faults for part in parts])
            findings += [self._fault(code, response, rows[bad]) for code, bad in faults.items() if bad.any()]
        table = self._beside_cells(pd.concat(frames).sort_index(kind="stable"))
        return Prediction(table, self.weights, self.size, tuple(findings))

    def draws(self) -> Iterator["pd.DataFrame"]:
        """Frames with the same columns. One `draw` is one joint outcome of all the rows."""
        import pandas as pd

        responses = self.responses
        for rows, found in self._blocks():
            frames = [self._draws_of(response, rows, found[response.name]) for response in responses]
            yield self._beside_cells(pd.concat(frames))

    def _draws_of(self, response: Response, rows: Ints, forecast: Forecast) -> "pd.DataFrame":
        import pandas as pd

        models = np.repeat(np.array(list(self.models), dtype=object), [each.size for each in self.models.values()])
        columns = {"draw": np.tile(np.arange(1, self.size + 1), len(rows)), "model": np.tile(models, len(rows))}
        defined = ~np.isnan(forecast.drawn)
        if response.ordered and not response.text:
            columns["expected"] = np.where(defined & np.isfinite(forecast.expected), forecast.expected, np.nan).ravel()
        columns["predicted"] = response.spell(forecast.drawn.ravel())
        columns |= {f"P({label})": forecast.chances[:, :, k].ravel() for k, label in enumerate(response.labels)}
        return pd.DataFrame({"response": response.name, **columns}, index=rows.repeat(self.size))

    def _beside_cells(self, results: "pd.DataFrame") -> "pd.DataFrame":
        """Each row's line and cells, then its results. A column whose name is taken gains an underscore."""
        import pandas as pd

        if self.new.lacking:
            results = results.assign(**{name: np.nan for name in results.columns if name.startswith("predicted")})
        cells, taken = self.new.cells.loc[results.index], {"line", *results.columns}
        names = [_unused(name, taken | set(cells.columns)) if name in taken else name for name in cells.columns]
        parts = [pd.DataFrame({"line": self.new.table.lines[results.index]}), cells.set_axis(names, axis=1), results]
        return pd.concat([part.reset_index(drop=True) for part in parts], axis=1)

    def _fault(self, code: str, response: Response, rows: Ints) -> Finding:
        lines = listing(map(str, np.sort(self.new.table.lines[rows])))
        where = f"{counted(len(rows), 'row')} ({'lines' if len(rows) > 1 else 'line'} {lines})"
        message = _FAULTS[code].message.format(response=response.name, rows=where)
        return _FAULTS[code].model_copy(update={"message": message})


def prepare(
    run: Run,
    path: Source,
    verdict: str,
    model: str | None = None,
    stack: bool = False,
    size: int | None = None,
    seed: int | None = None,
    groups: str = "observed",
) -> Predictor:
    """`size` is the number of draws to use; the seed is by default the run's.

    `verdict` is the run's verdict in words, which a warning quotes if an untrusted ranking chooses the model.
    """
    seed = (run.results.seed or 0) if seed is None else seed
    if groups not in GROUPS:
        raise InputError(f"There are no '{groups}' groups to predict.", remedy=f"Choose from {listing(GROUPS)}.")
    weights = mix.choose(run.results, model, stack)
    fitted = {name: mix.forecaster_of(run, name, groups) for name in weights}
    new = read_new_rows(path, run.workflow.data, run.study.table, int(run.study.rows[0]), list(fitted.values()))
    moved = {name: each.on(new.table, _seed(seed, "levels", name)) for name, each in fitted.items()}
    findings = [*mix.doubts(run.results, weights, model is not None, verdict), *new.findings]
    for each in moved.values():
        findings += each.caveats(new.wanted)
    return Predictor(new, mix.share_out(moved, weights, size, _rng(seed, "draws")), weights, seed, tuple(findings))


def _seed(*names: object) -> int:
    return int(digest(*names), 16)


def _rng(*names: object) -> np.random.Generator:
    return np.random.default_rng(_seed(*names))


def _joined(parts: Sequence[Mapping[str, np.ndarray]]) -> dict[str, np.ndarray]:
    return {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}


def _unused(name: str, taken: set[str]) -> str:
    return _unused(f"{name}_", taken) if name in taken else name
