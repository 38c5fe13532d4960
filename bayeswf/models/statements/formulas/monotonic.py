"""The term `mo()`: an effect that only rises, or only falls, over ordered levels (Bürkner and Charpentier 2020)."""

from bayeswf.core.errors import InputError, listing
from bayeswf.language.functions import bind_arguments
from bayeswf.language.syntax import Call, Define, Expr, Name, Number, Text, call, label, product, total
from bayeswf.models.statements.formulas.predictor import WIDTH, PredictorWriter
from bayeswf.models.statements.structure.laws import read_law
from bayeswf.models.statements.structure.response import are_ranked

MAX_LEVELS = 50  # each step is a parameter, and with more a smooth does the job


def write_monotonic(predictor: PredictorWriter, term: Call) -> list[Expr]:
    """The coefficient is the mean step, and a simplex shares their sum out among the steps."""
    variable = bind_arguments(term, ("x",), 1, predictor.place)["x"]
    if not isinstance(variable, Name):
        raise InputError(f"mo() takes a column, not '{label(variable)}'.", predictor.place, "Add it to the data file.")
    levels, stem = _levels(predictor, variable.id), label(term)
    rank, slope, shares = (Name(f"{predictor.prefix}{kind}_{stem}") for kind in ("rank", "b", "simo"))
    predictor.add(Define(rank, call("rank", variable, *map(Text, levels)), predictor.place))
    size = call("/", call("*", WIDTH, predictor.unit), call("spread", rank))
    predictor.add_prior(slope, [f"b_{stem}", "b"], call("normal", 0, call("rounded", size)))
    steps = len(levels) - 1
    if steps == 1:
        return [product([slope, call(">", rank, 1)])]
    vector = Name(shares.id, (call(":", 1, steps),))
    prior = predictor.add_prior(vector, [f"simo_{stem}", "simo"], call("dirichlet", 1), has_scale=False)
    if read_law(prior.law, prior.place).name != "dirichlet":
        raise InputError(
            f"The steps of {stem} sum to 1, and need a dirichlet prior.", prior.place, "Write dirichlet(1)."
        )
    taken = [product([Name(shares.id, (Number(float(k)),)), call(">", rank, k)]) for k in range(1, steps + 1)]
    return [product([Number(float(steps)), slope, total(taken)])]


def _levels(predictor: PredictorWriter, name: str) -> tuple[str, ...]:
    """From the lowest. A label that is declared and in no row keeps its step."""
    column, place = predictor.table.column(name, predictor.place), predictor.place
    levels = tuple(dict.fromkeys([*column.levels, *column.present]))
    if not 2 <= len(levels) <= MAX_LEVELS:
        cause = f"mo() takes 2 to {MAX_LEVELS} levels, and '{name}' has {len(levels):,}."
        raise InputError(cause, place, f"For a curve along a measurement, write s({name}).")
    if not are_ranked(levels, column):
        raise InputError(
            f"The order of the labels in '{name}' ({listing(levels)}) is not known.",
            place,
            f"List them from the lowest to the highest in data.levels, as in levels: {{{name}: [low, mid, high]}}.",
        )
    return levels
