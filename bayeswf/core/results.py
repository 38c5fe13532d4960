"""What a run found: frozen, unrounded records whose JSON form is `results.json`.

Strict JSON has no NaN or infinity, so a number that is not finite is stored as null and read back as NaN.

The file is committed as a baseline, so it holds no cell of the data. A field that would tell one is `exclude`d.
"""

import math
from typing import Annotated, Literal

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, JsonValue

from bayeswf.core.display import Tabled

FORMAT_VERSION = 3  # of run folders and baselines; store/ migrates format 1, and format 2 only lacks some fields

type Number = Annotated[float, BeforeValidator(lambda value: math.nan if value is None else value)]


class Record(BaseModel):
    model_config = ConfigDict(frozen=True, defer_build=True)


class Finding(Record):
    """Something that the reader should know, with the next step to take. `code` is its entry in the glossary."""

    code: str
    severity: Literal["note", "warning", "error"]
    model: str | None = None
    message: str
    advice: str = ""


class Summary(Record):
    """One parameter's posterior. `mad` is scaled to estimate a normal SD; `mcse` is that of the mean."""

    mean: Number
    sd: Number
    median: Number
    mad: Number
    q5: Number
    q95: Number
    mcse: Number
    rhat: Number
    ess_bulk: Number
    ess_tail: Number


class Marks(Record):
    """The draws at which a method had trouble, and its words for them. `stat` names their flag among the stats."""

    stat: str
    count: int
    noun: str
    meaning: str
    all_clear: str


class Health(Record):
    """How a method fared, after any remedies. `draws` is for each chain; `faults` says why a fit is unreliable.

    The method's own numbers are further fields. A report shows its `figures` as columns and its `remarks` as lines,
    each under its key.
    """

    model_config = ConfigDict(extra="allow")

    method: str = ""
    chains: int
    draws: int
    max_rhat: Number
    min_ess_bulk: Number
    min_ess_tail: Number
    strays: int = 0  # parameters past a limit of R-hat or ESS by chance, where nothing else is past one
    failed_solves: int = 0
    unweighed_modes: int = 0  # the modes with mass, where the chains missed some or did not move between them
    remedies: tuple[str, ...] = ()
    faults: tuple[str, ...] = ()
    marks: Marks | None = None
    figures: dict[str, str] = {}
    remarks: dict[str, str] = {}

    @property
    def reliable(self) -> bool:
        return not self.faults

    @property
    def min_ess(self) -> float:
        return min(self.min_ess_bulk, self.min_ess_tail)

    @property
    def marked(self) -> int:
        return self.marks.count if self.marks else 0


class Hypothesis(Record):
    probability: Number
    mcse: Number


class Check(Record):
    """A check's outcome. Its own figures are further fields, and `table` is what a report shows of them."""

    model_config = ConfigDict(extra="allow")

    passed: bool
    required: bool = False
    summary: str
    header: tuple[str, ...] = ()
    table: tuple[tuple[str | int | float | None, ...], ...] = ()


class EffectSummary(Record):
    mean: Number
    sd: Number
    median: Number
    q5: Number
    q95: Number
    p_positive: Number


class Effect(Record):
    """What a column does to the expected `outcome`, averaged over the rows.

    By level, the `means` with the column set to it, and its `contrasts` and `ratios` against the first.
    `slope` is for one unit of a numeric column.
    """

    column: str
    outcome: str
    means: dict[str, EffectSummary] = {}
    contrasts: dict[str, EffectSummary] = {}
    ratios: dict[str, EffectSummary] = {}
    slope: EffectSummary | None = None


class ModelResult(Record):
    """One model's fit to all rows. `health` is None where the fit failed, and a finding then says why.

    `columns` are those that it reads. `group_effects` name the parameters that have a value for each group.
    `par` is, for each row of the table, the score at which it would be no surprise to the model.
    `lean` is how far above its prediction each response lies, from -0.5 to 0.5.
    `series` says how it learns from a row's neighbours in time: by their `lagged` responses, or by a `latent` series.
    `local_parameters` is about how many of its effective parameters are learnt from one stretch of time, or one series.
    It is None where they were not counted.
    """

    statements: tuple[str, ...] = ()
    was: str | None = None
    parameters: dict[str, Summary] = {}
    divergences: int = 0
    health: Health | None = None
    hypotheses: dict[str, Hypothesis] = {}
    checks: dict[str, Check] = {}
    columns: tuple[str, ...] = ()
    group_effects: tuple[str, ...] = ()
    series: Literal["lagged", "latent"] | None = None
    local_parameters: float | None = None
    effects: dict[str, Effect] = {}
    par: tuple[Number, ...] = Field(default=(), exclude=True)
    lean: tuple[Number, ...] = Field(default=(), exclude=True)


class Band(Record):
    """The units whose Pareto k, before any repair, is at most `upper` and above that of the band before."""

    name: Literal["good", "bad", "very bad"]
    upper: Number
    count: int
    min_ess: Number
    count_after: int


class Trouble(Record):
    """A unit that plain importance sampling, or a plain refit, could not score. `repair` is None if nothing did."""

    unit: int
    label: str
    k_before: Number
    k_after: Number
    repair: str | None


class Estimate(Record):
    value: Number
    se: Number


class Share(Record):
    """The part of a model's `elpd_diff` that comes from the `n` units in one level of a column."""

    n: int
    elpd_diff: Number
    se_diff: Number


class Pointwise(Record):
    """A value for each unit. `pareto_k` is after repair, and empty for a method that uses no importance sampling."""

    elpd: tuple[Number, ...]
    pareto_k: tuple[Number, ...] = ()


class Score(Record):
    """One model under one predictive method. `elpd_diff` is the model minus the best; `weight` is for stacking.

    `doubt` bounds how far `elpd` could be off on account of the units that are not reliable.
    `tailless` counts the units whose weights are too even to have a tail. Their k of 0 is no estimate.
    `metric_diffs` are its metrics minus the best model's, with paired errors. `by` splits `elpd_diff` by level.
    """

    elpd: Number
    se: Number
    p: Number
    mcse: Number
    elpd_diff: Number = math.nan
    se_diff: Number = math.nan
    p_worse: Number = math.nan
    weight: Number = math.nan
    max_pareto_k: Number = math.nan
    refits: int = 0
    reliable: bool
    doubt: Number = 0.0
    integrated: int = 0
    tailless: int = 0
    bands: tuple[Band, ...] = ()
    troubles: tuple[Trouble, ...] = ()
    metrics: dict[str, Estimate] = {}
    metric_diffs: dict[str, Estimate] = {}
    by: dict[str, Share] = {}
    pointwise: Pointwise | None = None


class Evidence(Record):
    """One model's marginal likelihood. `log_bf` is against the best; `sensitivity` holds it under rescaled priors."""

    log_marginal_likelihood: Number
    mcse: Number
    log_bf: Number = math.nan
    log_bf_mcse: Number = math.nan
    posterior_probability: Number = math.nan
    prior_probability: Number = math.nan
    draws: int = 0
    reliable: bool
    sensitivity: dict[str, Estimate] = {}


class Validation(Record):
    """All models under one method, best first. `best` is None where no model can be ranked.

    The units line up with each model's pointwise scores. Where the unit is a row, `rows` holds its position in
    `Results.data`; otherwise `labels` names the group or origin, and `members` holds the positions of its `sizes`
    rows. `split` is each unit's fold. `trusted` is false where a number that the ranking rests on is unreliable.
    """

    unit: Literal["row", "group", "origin", "data"]
    n: int
    best: str | None
    trusted: bool
    options: dict[str, JsonValue] = {}
    models: dict[str, Score | Evidence]
    rows: tuple[int, ...] = ()
    labels: tuple[str, ...] = ()
    unchecked: tuple[str, ...] = ()  # the stored fits that nothing shows to be on the scale of the rest
    sizes: tuple[int, ...] = ()
    members: tuple[tuple[int, ...], ...] = Field(default=(), exclude=True)
    split: tuple[str, ...] = Field(default=(), exclude=True)

    def scores(self) -> dict[str, Score]:
        """The models, if they are ranked by prediction."""
        return {name: entry for name, entry in self.models.items() if isinstance(entry, Score)}

    def evidence(self) -> dict[str, Evidence]:
        """The models, if they are ranked by marginal likelihood."""
        return {name: entry for name, entry in self.models.items() if isinstance(entry, Evidence)}


class DataRecord(Record):
    """What identifies the table's rows across runs; `digests.py` makes it. Keys are packed as text.

    `keys` are those of the rows' ids, and `values` those of the responses, sorted. `digests` has one for each of a
    column's `blocks`; a column that is not `varied` shares its own with the responses and the `anchor`. `content` and
    `order` pair the rows of a table without ids that was only sorted anew. `cells` has the key of every used cell.
    """

    file: str
    responses: tuple[str, ...]
    scale: Literal["density", "probability"]
    used: tuple[str, ...]
    id: tuple[str, ...]
    lines: tuple[int, ...]
    rounded: tuple[str, ...] = ()  # a digest of each whole response in single precision, as other tools may hold it
    censored: int = 0
    keys: str = ""
    values: str = ""
    blocks: int = Field(default=1, ge=1, le=64)
    varied: tuple[str, ...] = ()
    anchor: str | None = None
    digests: dict[str, tuple[str, ...]] = {}
    content: str = ""
    order: str = ""
    cells: dict[str, str] = Field(default={}, exclude=True, repr=False)


class ObservationRecord(Record):
    """What other tools' fits told of their observations, where no run is among them.

    `keys` holds, for each axis, a packed key of each label; `named` is true if the labels do more than count.
    `digests` are as `DataRecord.rounded`.
    """

    shape: tuple[int, ...]
    dimensions: tuple[str, ...] = ()
    keys: tuple[str, ...] = ()
    named: bool = False
    digests: tuple[str, ...] = ()


class GateOutcome(Record):
    """One rule of the gate, held against one model or the run."""

    rule: str
    model: str | None = None
    passed: bool
    message: str
    details: tuple[str, ...] = ()


class Results(Record, Tabled):
    """A whole run. `checks` are those that span the models; `thresholds` is the workflow's `gate` key."""

    format_version: int = FORMAT_VERSION
    migrated_from: int | None = Field(default=None, exclude=True)
    gate: tuple[GateOutcome, ...] = ()
    rows: int
    seed: int | None = None
    versions: dict[str, str] = {}
    data: DataRecord | None = None
    observations: ObservationRecord | None = None
    models: dict[str, ModelResult]
    validation: dict[str, Validation] = {}
    checks: dict[str, Check] = {}
    stacked_effects: dict[str, Effect] = {}
    thresholds: dict[str, JsonValue] = {}
    findings: tuple[Finding, ...] = ()
