"""The workflow file as frozen, typed objects. The descriptions are what an editor shows.

The keys of each kind of model, validation method and check stand with its code, and come here as a `Vocabulary`.
"""

from collections import Counter
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Annotated, ClassVar, Literal, get_args

from pydantic import (
    BeforeValidator,
    Field,
    PrivateAttr,
    ValidationInfo,
    field_validator,
)

from bayeswf.core.errors import Place, nearest
from bayeswf.core.held import Held
from bayeswf.core.records import record
from bayeswf.workflow.document import Keys
from bayeswf.workflow.faults import BadKeyError
from bayeswf.workflow.fields import (
    EMPTY,
    MAY_BE_EMPTY,
    Expressions,
    MappingOr,
    Probability,
    Spec,
    Text,
    Texts,
    one_or_more,
    read_named,
    whole,
)

DEFAULT_SEED = 1  # any fixed value would do: it makes a run repeatable unasked
DEFAULT_METHOD = "loo"
MAX_MODELS = 100  # a stated limit, far above what anyone compares by hand

type Metric = Literal["rmse", "mae", "coverage", "rmse_draws", "mae_draws", "r2", "crps", "brier", "accuracy", "auc"]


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


NO_DATA = DataSpec.model_construct(path="")  # of a workflow whose models bring their own


class SamplingSpec(Spec):
    """Settings of the sampler."""

    method: Text | None = Field(default=None, description="The sampler; collapsed where that serves, and else nuts.")
    chains: int | None = whole(1, 64, "The number of chains; 4 by default.")
    draws: int | None = whole(10, 100_000, "The draws kept from each chain; 1000 by default.")
    warmup: int | None = whole(10, 100_000, "The tuning steps of each chain.")
    target_accept: float | None = Field(default=None, gt=0, lt=1, description="Nearer 1 takes smaller steps.")


class Options(Spec):
    """The keys of something that a registry lists: a kind of model, a validation method or a check."""

    def faults(self, data: DataSpec) -> Iterator[BadKeyError]:
        """What is wrong between the keys, each of which has a sound value."""
        return iter(())


class Method(Options):
    name: str

    @property
    def groups(self) -> list[str]:
        """The columns whose groups the method holds out whole."""
        return []

    @property
    def columns(self) -> list[str]:
        """All the columns that the method reads."""
        return self.groups

    @property
    def test_file(self) -> str | None:
        """A file, relative to the workflow, whose rows are appended to the table, to be scored and never fitted."""
        return None


class CrossValidation(Method):
    metrics: Annotated[tuple[Metric, ...], one_or_more(Metric)] = Field(
        default=(), description="Errors and coverage of the held-out predictions."
    )
    by: Text | None = Field(default=None, description="A column by whose levels each elpd_diff is split.")


class CheckSpec(Options):
    name: str
    required: bool = Field(default=False, description="Exit with status 1 if the check fails.")


def _read_checks(value: object, info: ValidationInfo) -> list[CheckSpec]:
    return read_named(value, _vocabulary(info).checks, "check")


Checks = Annotated[tuple[CheckSpec, ...], BeforeValidator(_read_checks)]


class ModelSpec(Options):
    """The keys that every model has. Each adapter extends them by its own, one of which is its word in the registry."""

    called: ClassVar[str] = ""  # completes "This key applies only to ...", if "a model with the key ..." will not do
    remedy_elsewhere: ClassVar[str] = ""  # for one of its keys in a model of another kind
    takes_shared_priors: ClassVar[bool] = False

    sampling: SamplingSpec = SamplingSpec.model_construct()
    checks: Checks = Field(default=(), description="Checks for this model alone.")
    hypotheses: Texts = Field(default=(), description="Statements to give the probability of, such as b_x > 0.")
    derived: Expressions = Field(default={}, description="Quantities to report, by name.")
    prior_probability: float | None = Field(default=None, gt=0, le=1, description="For bayes_factor.")
    was: Text | None = Field(default=None, description="This model's name in the baseline.")

    @classmethod
    def own_keys(cls) -> list[str]:
        return [key for key in cls.model_fields if key not in ModelSpec.model_fields]

    def mentioned_names(self) -> set[str]:
        """Names that may be columns, as far as they are known before any table is read."""
        return set()


@record
class Vocabulary:
    """The kinds of model, the validation methods and the checks, each by the word that a workflow uses for it."""

    models: Mapping[str, type[ModelSpec]]
    methods: Mapping[str, type[Method]]
    checks: Mapping[str, type[CheckSpec]]


def _vocabulary(info: ValidationInfo) -> Vocabulary:
    assert isinstance(info.context, Vocabulary), "a workflow is read with a vocabulary, as load_workflow does"
    return info.context


def _read_model(value: object, info: ValidationInfo) -> object:
    """The model as the class of the one adapter whose key it has. What is no mapping is left for pydantic to refuse."""
    given = {} if value in ("", None) else value
    if not isinstance(given, dict):
        return given
    vocabulary = _vocabulary(info)
    kinds = vocabulary.models
    named = [key for key in kinds if given.get(key) not in EMPTY]
    if len(named) != 1:
        _refuse_unknown_keys(given, kinds)
        *most, last = kinds
        has = " and ".join(named) or "none"
        raise BadKeyError((), f"A model needs exactly one of {', '.join(most)} and {last}, and this has {has}.")
    kind = kinds[named[0]]
    foreign = {key: item for key, item in given.items() if key not in kind.model_fields}
    if foreign:
        _refuse_unknown_keys(foreign, kinds)
        _refuse_misplaced_keys(foreign, kinds)
    return kind.model_validate({key: item for key, item in given.items() if key not in foreign}, context=vocabulary)


def _refuse_unknown_keys(given: Mapping[str, object], kinds: Mapping[str, type[ModelSpec]]) -> None:
    known = [*kinds, *(key for kind in kinds.values() for key in kind.own_keys()), *ModelSpec.model_fields]
    for key in given:
        if key not in known:
            raise BadKeyError((key,), f"Unknown key '{key}'.", nearest(key, known))


def _refuse_misplaced_keys(foreign: Mapping[str, object], kinds: Mapping[str, type[ModelSpec]]) -> None:
    """An empty one may stay, as when `group: null` undoes what an anchor brought."""
    for key, item in foreign.items():
        owners = {word: kind for word, kind in kinds.items() if key in kind.own_keys()}
        if owners and item not in EMPTY:
            kind, words = next(iter(owners.values())), " or ".join(f"'{word}'" for word in owners)
            called = kind.called or f"a model with the key {words}"
            raise BadKeyError((key,), f"'{key}' applies only to {called}.", kind.remedy_elsewhere)


def _read_methods(value: object, info: ValidationInfo) -> list[Method]:
    if value in ("none", ["none"]):
        return []
    if value in EMPTY or (isinstance(value, list) and "none" in value):
        raise ValueError("Name one or more methods, such as loo, or write none alone to fit and check only.")
    return read_named(value, _vocabulary(info).methods, "validation method")


def _read_data(value: object) -> object:
    return {"path": value} if isinstance(value, str) else value


# One limit for the best model, or one for each model that is named.
_Error = Annotated[float, Field(ge=0)]
ErrorLimit = MappingOr[_Error, _Error]
ShareLimit = MappingOr[Probability, Probability]
_R2 = Annotated[float, Field(le=1)]
R2Limit = MappingOr[_R2, _R2]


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
    max_crps: ErrorLimit | None = Field(default=None, description="The same for the ranked probability score.")
    max_brier: ShareLimit | None = Field(default=None, description="The same for the Brier score.")
    min_coverage: ShareLimit | None = Field(default=None, description="The least coverage of 90% intervals.")
    min_r2: R2Limit | None = Field(default=None, description="The least share of variance that is predicted.")
    min_accuracy: ShareLimit | None = Field(default=None, description="The least share of labels predicted rightly.")
    min_auc: ShareLimit | None = Field(default=None, description="The least area under the ROC curve.")


METRIC_RULES = {
    f"{bound}_{metric}": metric
    for metric in get_args(Metric.__value__)
    for bound in ("max", "min")
    if f"{bound}_{metric}" in GateSpec.model_fields
}
"""The gate's keys that limit a metric, each with its metric. The key's first word says which way."""


class Workflow(Spec):
    """A bayeswf workflow: data, candidate models, and how to check and compare them."""

    data: Annotated[DataSpec, BeforeValidator(_read_data, json_schema_input_type=str | DataSpec)] = Field(
        default=NO_DATA, description="The data file, or a mapping with its path and how to read it."
    )
    seed: int = whole(0, 2**63 - 1, "The seed of all random draws.", DEFAULT_SEED)
    priors: Expressions = Field(default={}, description="Priors for every formula model that has the parameter.")
    sampling: SamplingSpec = SamplingSpec.model_construct()
    models: dict[str, Annotated[ModelSpec, BeforeValidator(_read_model)]] = Field(
        min_length=1, max_length=MAX_MODELS, description="The candidates by name."
    )
    checks: Checks = Field(default=(), description="Checks for every model.")
    validation: Annotated[tuple[Method, ...], BeforeValidator(_read_methods)] = Field(
        default=DEFAULT_METHOD,
        validate_default=True,
        description="How models are scored. The first method gives the verdict.",
    )
    effects: Texts = Field(default=(), description="Columns whose effect on the response every model is to give.")
    gate: GateSpec | None = None

    _path: Path = PrivateAttr(default=Path("workflow.yaml"))
    _lines: Mapping[Keys, int] = PrivateAttr(default={})
    _held: Mapping[str, Held] = PrivateAttr(default={})

    def held(self, name: str) -> Held | None:
        """What a workflow that was given as a dict has in place of the file of this name."""
        return self._held.get(name)

    @property
    def path(self) -> Path:
        return self._path

    @property
    def method_columns(self) -> list[str]:
        """The data columns that the validation methods read."""
        return list(dict.fromkeys(column for method in self.validation for column in method.columns))

    def mentioned_names(self) -> set[str]:
        """Names that may be columns, found before any table is read, to tell its header from a title above it."""
        data = self.data
        found = {name for name in (data.time, data.series, *data.id, *data.categorical, *data.levels) if name}
        return found.union(*(model.mentioned_names() for model in self.models.values()))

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


def locate(path: Path, lines: Mapping[Keys, int], keys: Keys) -> Place:
    nearest_known = keys
    while nearest_known and nearest_known not in lines:
        nearest_known = nearest_known[:-1]
    line = lines[nearest_known] if nearest_known else None
    return Place(str(path), line, ".".join(key for key in keys if isinstance(key, str)) or None)
