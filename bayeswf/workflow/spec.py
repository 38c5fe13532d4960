"""The workflow file as frozen, typed objects."""

from collections.abc import Mapping
from pathlib import Path
from typing import Literal

from pydantic import BaseModel, ConfigDict, PrivateAttr

from bayeswf.errors import Place

DEFAULT_SEED = 1

type Metric = Literal["rmse", "mae", "coverage", "rmse_draws", "mae_draws"]


class Spec(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", defer_build=True)


class DataSpec(Spec):
    path: str
    time: str | None = None
    series: str | None = None
    id: tuple[str, ...] = ()
    categorical: tuple[str, ...] = ()
    missing: Literal["error", "drop"] = "error"
    sheet: str | None = None
    separator: str | None = None
    decimal: str | None = None
    encoding: str | None = None


class SamplingSpec(Spec):
    chains: int | None = None
    draws: int | None = None
    warmup: int | None = None
    target_accept: float | None = None


class Method(Spec):
    name: str


class CrossValidation(Method):
    metrics: tuple[Metric, ...] = ()


class Loo(CrossValidation):
    name: Literal["loo"] = "loo"
    repair: bool = True
    max_refits: int = 20


class Waic(Method):
    name: Literal["waic"] = "waic"


class Dic(Method):
    name: Literal["dic"] = "dic"


class Aic(Method):
    name: Literal["aic"] = "aic"


class Holdout(CrossValidation):
    name: Literal["holdout"] = "holdout"
    path: str


class Kfold(CrossValidation):
    name: Literal["kfold"] = "kfold"
    k: int = 10
    stratify: str | None = None
    group: str | None = None
    folds: str | None = None


class Lgo(CrossValidation):
    name: Literal["lgo"] = "lgo"
    group: str
    exact: bool = False


class Lfo(CrossValidation):
    name: Literal["lfo"] = "lfo"
    min_history: int | None = None
    last: int | None = None
    horizon: int = 1
    exact: bool = False


class BayesFactor(Method):
    name: Literal["bayes_factor"] = "bayes_factor"


class CheckSpec(Spec):
    name: str
    required: bool = False


class PriorPredictive(CheckSpec):
    name: Literal["prior_predictive"] = "prior_predictive"
    range: tuple[float, float] | None = None


class FakeData(CheckSpec):
    name: Literal["fake_data"] = "fake_data"
    truth: dict[str, float] | Literal["posterior", "prior"] = "prior"
    repeats: int = 10


class Sbc(CheckSpec):
    name: Literal["sbc"] = "sbc"
    simulations: int = 100


class ModelRecovery(CheckSpec):
    name: Literal["model_recovery"] = "model_recovery"
    repeats: int = 10


class PosteriorPredictive(CheckSpec):
    name: Literal["posterior_predictive"] = "posterior_predictive"
    statistics: dict[str, str] = {}


class PriorSensitivity(CheckSpec):
    name: Literal["prior_sensitivity"] = "prior_sensitivity"


class StateSpec(Spec):
    initial: str
    rate: str


class DoseSpec(Spec):
    state: str
    amount: str


class OdeSpec(Spec):
    start: float | None = None
    states: dict[str, StateSpec]
    doses: tuple[DoseSpec, ...] = ()


class ModelSpec(Spec):
    formula: tuple[str, ...] = ()
    model: str | None = None
    python: str | None = None
    family: str | None = None
    link: str | None = None
    group: str | None = None
    pooling: Literal["complete", "none", "partial"] | None = None
    varying: tuple[str, ...] = ()
    priors: dict[str, str] = {}
    ode: OdeSpec | None = None
    sampling: SamplingSpec = SamplingSpec()
    checks: tuple[CheckSpec, ...] = ()
    hypotheses: tuple[str, ...] = ()
    derived: dict[str, str] = {}
    prior_probability: float | None = None
    was: str | None = None


class GateSpec(Spec):
    best: str | None = None
    max_loss: float = 4
    se: float = 2
    hard_loss: float = 20
    hypotheses: dict[str, dict[str, float]] = {}
    max_mae: float | None = None
    max_rmse: float | None = None
    min_coverage: float | None = None


class Workflow(Spec):
    data: DataSpec
    seed: int = DEFAULT_SEED
    priors: dict[str, str] = {}
    sampling: SamplingSpec = SamplingSpec()
    models: dict[str, ModelSpec]
    checks: tuple[CheckSpec, ...] = ()
    validation: tuple[Method, ...] = (Loo(),)
    gate: GateSpec | None = None

    _path: Path = PrivateAttr(default=Path("workflow.yaml"))
    _lines: Mapping[tuple[str | int, ...], int] = PrivateAttr(default={})

    @property
    def path(self) -> Path:
        return self._path

    def place(self, *keys: str | int) -> Place:
        """Where the value under these keys starts, or else the nearest key above it that the file has."""
        known = (keys[:depth] for depth in range(len(keys), 0, -1) if keys[:depth] in self._lines)
        line = self._lines.get(next(known, ()))
        return Place(str(self._path), line, ".".join(key for key in keys if isinstance(key, str)) or None)
