"""The workflow file as frozen, typed objects. The descriptions are what an editor shows."""

from collections import Counter
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, Literal, Union, get_args

from pydantic import BeforeValidator, Discriminator, Field, GetPydanticSchema, PrivateAttr, Tag, field_validator

from bayeswf.core.errors import Place
from bayeswf.workflow.fields import (
    MAY_BE_EMPTY,
    BadKeyError,
    Bound,
    Expressions,
    Probability,
    Spec,
    Text,
    Texts,
    named,
    one_or_more,
    whole,
)

DEFAULT_SEED = 1
MAX_MODELS = 100

type Metric = Literal["rmse", "mae", "coverage", "rmse_draws", "mae_draws"]


class DataSpec(Spec):
    """The data file, and how to read it."""

    path: Text = Field(description="A CSV, TSV (or either as .gz), Parquet or xlsx file, relative to the workflow.")
    time: Text | None = Field(default=None, description="The column that orders rows: numbers or dates.")
    series: Text | None = Field(default=None, description="The column that tells time series apart.")
    id: Texts = Field(default=(), description="The columns that identify a row across runs.")
    categorical: Texts = Field(default=(), description="Columns whose cells are labels exactly as written.")
    levels: Annotated[dict[str, Texts], MAY_BE_EMPTY] = Field(
        default={}, description="A column's labels in order. The first is the reference, the second of two the success."
    )
    missing: Literal["error", "drop"] = Field(default="error", description="What to do with a row that lacks a value.")
    sheet: Text | None = Field(default=None, description="The sheet to read, where a workbook has several.")
    header: int | None = whole(1, 1000, "The line of the column names, where that is in doubt.")
    separator: str | None = Field(default=None, description="The character between cells, or tab.")
    decimal: Literal[".", ","] | None = Field(default=None, description="The decimal mark.")
    date_format: Text | None = Field(default=None, description="How dates are written, such as %d/%m/%Y.")
    encoding: Text | None = Field(default=None, description="The file's encoding, if not UTF-8: cp1252, utf-16.")

    @field_validator("levels")
    @classmethod
    def _each_label_once(cls, value: dict[str, tuple[str, ...]]) -> dict[str, tuple[str, ...]]:
        for column, labels in value.items():
            if len(labels) < 2:
                raise BadKeyError((column,), "It needs two or more labels.", "List them all, as in [low, mid, high].")
            if twice := [label for label, count in Counter(labels).items() if count > 1]:
                raise BadKeyError((column,), f"The label '{twice[0]}' is listed twice.", "Keep one.")
        return value

    @field_validator("separator")
    @classmethod
    def _one_character(cls, value: str | None) -> str | None:
        value = "\t" if value in ("tab", "\\t") else value
        if value is not None and (len(value) != 1 or value in '"\r\n'):
            raise ValueError('It must be one character in quotes, such as ";", or the word tab.')
        return value


class SamplingSpec(Spec):
    """Settings of the sampler."""

    chains: int | None = whole(1, 64, "The number of chains; 4 by default.")
    draws: int | None = whole(10, 100_000, "The draws kept from each chain; 1000 by default.")
    warmup: int | None = whole(10, 100_000, "The tuning steps of each chain.")
    target_accept: float | None = Field(default=None, gt=0, lt=1, description="Nearer 1 takes smaller steps.")


class Method(Spec):
    name: str


class CrossValidation(Method):
    metrics: Annotated[tuple[Metric, ...], one_or_more(Metric)] = Field(
        default=(), description="Errors and coverage of the held-out predictions."
    )


class Loo(CrossValidation):
    """Leave one row out, by Pareto-smoothed importance sampling."""

    name: Literal["loo"] = "loo"
    repair: bool = Field(default=True, description="Score rows with a high Pareto k by other means.")
    max_refits: int = whole(0, 1000, "The most refits for each model.", 20)


class Waic(Method):
    """The widely applicable information criterion."""

    name: Literal["waic"] = "waic"


class Dic(Method):
    """The deviance information criterion, for display only."""

    name: Literal["dic"] = "dic"


class Aic(Method):
    """Akaike's information criterion, for display only."""

    name: Literal["aic"] = "aic"


class Holdout(CrossValidation):
    """Score a separate test file."""

    name: Literal["holdout"] = "holdout"
    path: Text = Field(description="The test file, relative to the workflow.")


class Kfold(CrossValidation):
    """K-fold cross-validation."""

    name: Literal["kfold"] = "kfold"
    k: int = whole(2, 1000, "The number of folds.", 10)
    stratify: Text | None = Field(default=None, description="A column whose levels are spread over the folds.")
    group: Text | None = Field(default=None, description="A column whose levels are each kept in one fold.")
    folds: Text | None = Field(default=None, description="A column of fold labels.")


class Lgo(CrossValidation):
    """Leave one group out, and score it jointly as a group never seen."""

    name: Literal["lgo"] = "lgo"
    group: Text = Field(description="The column of group labels.")
    exact: bool = Field(default=False, description="Refit for every group.")


class Lfo(CrossValidation):
    """Leave the future out: score forecasts from each origin."""

    name: Literal["lfo"] = "lfo"
    min_history: int | None = whole(1, 10**9, "The time points before the first prediction.")
    last: int | None = whole(1, 10**9, "The number of origins, counted from the end.")
    horizon: int = whole(1, 10_000, "The time points that are scored jointly from each origin.", 1)
    exact: bool = Field(default=False, description="Refit at every origin.")


class BayesFactor(Method):
    """Marginal likelihoods by bridge sampling. Every prior must be written out."""

    name: Literal["bayes_factor"] = "bayes_factor"


class CheckSpec(Spec):
    name: str
    required: bool = Field(default=False, description="Exit with status 1 if the check fails.")


class PriorPredictive(CheckSpec):
    """Do the priors allow only plausible data?"""

    name: Literal["prior_predictive"] = "prior_predictive"
    range: tuple[Bound, Bound] | None = Field(default=None, description="The lowest and highest plausible response.")


class FakeData(CheckSpec):
    """Are known parameters recovered from data simulated on this design?"""

    name: Literal["fake_data"] = "fake_data"
    truth: Annotated[
        Annotated[dict[str, float], Tag("")] | Annotated[Literal["posterior", "prior"], Tag(" ")],
        Discriminator(lambda value: "" if isinstance(value, dict) else " "),
    ] = Field(default="prior", description="True values by name, the rest drawn from the prior; or posterior.")
    repeats: int = whole(1, 1000, "The number of fake data sets.", 10)


class Sbc(CheckSpec):
    """Is the posterior calibrated? Simulation-based calibration."""

    name: Literal["sbc"] = "sbc"
    simulations: int = whole(2, 10_000, "The number of simulated data sets.", 100)


class ModelRecovery(CheckSpec):
    """Can this design tell the candidates apart?"""

    name: Literal["model_recovery"] = "model_recovery"
    repeats: int = whole(1, 1000, "The number of data sets simulated from each model.", 10)
    truth: Literal["prior", "posterior"] = Field(default="prior", description="Where the true values are drawn from.")


class PosteriorPredictive(CheckSpec):
    """Do replicated data look like the real data?"""

    name: Literal["posterior_predictive"] = "posterior_predictive"
    statistics: Expressions = Field(default={}, description="Statistics by name, such as sum(y == 0).")


class PriorSensitivity(CheckSpec):
    """Which conclusions lean on the prior?"""

    name: Literal["prior_sensitivity"] = "prior_sensitivity"


def _by_name(*kinds: type[Spec]) -> dict[str, type[Spec]]:
    return {get_args(kind.model_fields["name"].annotation)[0]: kind for kind in kinds}


def _any_of(kinds: Mapping[str, type[Spec]]) -> GetPydanticSchema:
    union: Any = Annotated[Union[*kinds.values()], Discriminator("name")]
    return GetPydanticSchema(lambda _, handler: handler.generate_schema(union))


METHODS = _by_name(Loo, Waic, Dic, Aic, Holdout, Kfold, Lgo, Lfo, BayesFactor)
CHECKS = _by_name(PriorPredictive, FakeData, Sbc, ModelRecovery, PosteriorPredictive, PriorSensitivity)

Methods = Annotated[tuple[Annotated[Method, _any_of(METHODS)], ...], named(METHODS, "validation method")]
Checks = Annotated[tuple[Annotated[CheckSpec, _any_of(CHECKS)], ...], named(CHECKS, "check")]


class StateSpec(Spec):
    """One state of a system of differential equations."""

    initial: Text = Field(description="Its value at the start.")
    rate: Text = Field(description="Its derivative with respect to time.")


class DoseSpec(Spec):
    """An amount that is added to a state at each row's time."""

    state: Text = Field(description="The state that receives the dose.")
    amount: Text = Field(description="The column of amounts.")


class OdeSpec(Spec):
    """Differential equations. Each state's name stands for its value at the row's time."""

    start: float | None = Field(default=None, description="The time at which the initial values hold.")
    states: dict[str, StateSpec] = Field(min_length=1, max_length=100, description="The states by name.")
    doses: Annotated[tuple[DoseSpec, ...], one_or_more(DoseSpec)] = Field(default=(), description="Doses.")


class ModelSpec(Spec):
    """A candidate: exactly one of formula, model and python."""

    formula: Texts = Field(default=(), description="A formula in lme4 notation; later ones model other parameters.")
    model: Text | None = Field(default=None, description="Statements, one on each line.")
    python: Text | None = Field(default=None, description="file.py:function, which returns a pymc.Model.")
    family: Text | None = Field(default=None, description="The distribution of the response; normal by default.")
    link: Text | None = Field(default=None, description="The link, where it is not the family's usual one.")
    group: Text | None = Field(default=None, description="The column whose groups `pooling` refers to.")
    pooling: Literal["complete", "none", "partial"] | None = Field(default=None, description="What groups share.")
    varying: Texts = Field(default=(), description="The terms that vary by group; all by default.")
    priors: Expressions = Field(default={}, description="Priors by parameter or class, for a formula.")
    ode: OdeSpec | None = None
    sampling: SamplingSpec = SamplingSpec.model_construct()
    checks: Checks = Field(default=(), description="Checks for this model alone.")
    hypotheses: Texts = Field(default=(), description="Statements to give the probability of, such as b_x > 0.")
    derived: Expressions = Field(default={}, description="Quantities to report, by name.")
    prior_probability: float | None = Field(default=None, gt=0, le=1, description="For bayes_factor.")
    was: Text | None = Field(default=None, description="This model's name in the baseline.")


# One limit for the best model, or one for each model that is named.
_BY_MODEL = Discriminator(lambda value: "" if isinstance(value, dict) else " ")
_Error = Annotated[float, Field(ge=0)]
ErrorLimit = Annotated[Annotated[dict[str, _Error], Tag("")] | Annotated[_Error, Tag(" ")], _BY_MODEL]
CoverageLimit = Annotated[Annotated[dict[str, Probability], Tag("")] | Annotated[Probability, Tag(" ")], _BY_MODEL]


class GateSpec(Spec):
    """What makes a run fail."""

    best: Text | None = Field(default=None, description="Fail if another model is clearly better than this one.")
    max_loss: float = Field(default=4, ge=0, description="Fail on losing more elpd than this against the baseline...")
    se: float = Field(default=2, ge=0, description="...and more than this many standard errors.")
    hard_loss: float = Field(default=20, ge=0, description="Fail on losing this much, whatever the standard error.")
    hypotheses: Annotated[dict[str, dict[str, Probability]], MAY_BE_EMPTY] = Field(
        default={}, description="By model and hypothesis, the least probability allowed."
    )
    max_shift: float | None = Field(
        default=None, gt=0, description="The most that a parameter's mean may move, in the baseline's posterior SDs."
    )
    max_mae: ErrorLimit | None = Field(
        default=None, description="The largest mean absolute error of the best model, or of each that is named."
    )
    max_rmse: ErrorLimit | None = Field(default=None, description="The same for the root mean square error.")
    min_coverage: CoverageLimit | None = Field(default=None, description="The least coverage of 90% intervals.")


class Workflow(Spec):
    """A bayeswf workflow: data, candidate models, and how to check and compare them."""

    data: Annotated[
        DataSpec,
        BeforeValidator(
            lambda value: {"path": value} if isinstance(value, str) else value, json_schema_input_type=str | DataSpec
        ),
    ] = Field(description="The data file, or a mapping with its path and how to read it.")
    seed: int = whole(0, 2**63 - 1, "The seed of all random draws.", DEFAULT_SEED)
    priors: Expressions = Field(default={}, description="Priors for every formula model that has the parameter.")
    sampling: SamplingSpec = SamplingSpec.model_construct()
    models: dict[str, ModelSpec] = Field(min_length=1, max_length=MAX_MODELS, description="The candidates by name.")
    checks: Checks = Field(default=(), description="Checks for every model.")
    validation: Methods = Field(
        default=(Loo.model_construct(),), description="How models are scored. The first method gives the verdict."
    )
    gate: GateSpec | None = None

    _path: Path = PrivateAttr(default=Path("workflow.yaml"))
    _lines: Mapping[tuple[str | int, ...], int] = PrivateAttr(default={})

    @field_validator("validation", mode="before")
    @classmethod
    def _none(cls, value: Any) -> Any:
        if value in ("none", ["none"]):
            return ()
        if value in ("", [], {}) or (isinstance(value, list) and "none" in value):
            raise ValueError("Name one or more methods, such as loo, or write none alone to fit and check only.")
        return value

    @property
    def path(self) -> Path:
        return self._path

    def place(self, *keys: str | int) -> Place:
        """Where the value under these keys starts, or else the nearest key above it that the file has."""
        return locate(self._path, self._lines, keys)

    def hypotheses(self, model: str) -> dict[str, Place]:
        """A model's own hypotheses and then those that the gate holds it to, each with where it is first written."""
        places: dict[str, Place] = {}
        for position, text in enumerate(self.models[model].hypotheses):
            places.setdefault(text, self.place("models", model, "hypotheses", position))
        if self.gate:
            for text in self.gate.hypotheses.get(model, ()):
                places.setdefault(text, self.place("gate", "hypotheses", model, text))
        return places


def locate(path: Path, lines: Mapping[tuple[str | int, ...], int], keys: tuple[str | int, ...]) -> Place:
    line = next((lines[keys[:depth]] for depth in range(len(keys), 0, -1) if keys[:depth] in lines), None)
    return Place(str(path), line, ".".join(key for key in keys if isinstance(key, str)) or None)
