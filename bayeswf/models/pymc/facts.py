"""What running a Python model's code has shown. It is plain data, so a rerun or a run folder can do without PyMC."""

from bayeswf.core.protocols.fit import ParameterInfo
from bayeswf.core.protocols.prediction import Excuse, ResponseForm
from bayeswf.core.results import Finding, Record


class Reads(Record):
    """How the function reads the table. It does not observe the first `history` rows of each series."""

    responses: tuple[str, ...]
    columns: tuple[str, ...]
    counts: tuple[str, ...] = ()
    imputed: tuple[str, ...] = ()
    history: int = 0


class OwnData(Record):
    """The observed variable of a function that reads no table, and its values."""

    name: str = ""
    values: tuple[float, ...] = ()


class Recipe(Record):
    """What it takes to build the fitted model again, and to predict from it. Run folders keep this.

    The function saw the first `rows` of the table, and `signature` tells whether it still gives the same model.
    `stand_ins` are the columns that the responses are read from, if they are others, as a ready-made logarithm is.
    With `in_order`, a row's prediction depends on where it stands among the others, and with `lags` on the responses
    of so many rows before it, which can be simulated ones if it `feeds_back`.
    `failures` add up with a response to a binomial's trials. `labels` only tell levels
    apart, and `groups` names the pooled variables of those that have some. With `has_typical`, those can be centred.
    """

    reads: Reads
    rows: int
    signature: tuple[float, ...]
    forms: dict[str, ResponseForm]
    stand_ins: tuple[str, ...] = ()
    in_order: bool = False
    lags: int = 0
    feeds_back: bool = False
    failures: tuple[str, ...] = ()
    labels: tuple[str, ...] = ()
    groups: dict[str, tuple[str, ...]]
    has_typical: bool = False
    has_means: bool = False
    no_new_rows: Excuse | None = None


class Edge(Record):
    """A bound of the reported scalar `label`, which the response in `row` sets. A refit may learn it anew."""

    label: str
    bound: float
    row: int
    relearnt: bool


class Facts(Record):
    """`key` is a digest of the model on the data file, and `test_key` of that with the test file too.

    A model `is_generative` if whole data sets can be drawn from it without reading any real response.
    `hurdles` are the responses whose 0 is a point mass, or None if a law is hand-written or of several responses.
    """

    recipe: Recipe
    key: str
    test_key: str
    parameter_info: tuple[ParameterInfo, ...]
    labels: dict[str, list[str]]
    edges: tuple[Edge, ...]
    findings: tuple[Finding, ...]
    prior_faults: dict[str, str]
    normalised_prior: bool
    pointwise: bool
    simulation: bool
    is_generative: bool
    observes_predictors: bool
    hurdles: tuple[str, ...] | None
