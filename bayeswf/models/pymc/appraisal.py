"""What a built model can do in a study, and what a reader must be told of it."""

from collections.abc import Iterator, Sequence

import numpy as np

from bayeswf.core.errors import InputError, listing
from bayeswf.core.protocols.prediction import Excuse
from bayeswf.core.results import Finding
from bayeswf.models.candidate import CommonGround
from bayeswf.models.pymc import habits, laws, proper, refits
from bayeswf.models.pymc.built import Built
from bayeswf.models.pymc.facts import Facts, Reads, Recipe
from bayeswf.models.pymc.reuse import Reuse, find_reuse, taught_by_responses
from bayeswf.models.pymc.summaries import Tape
from bayeswf.models.pytensor_config import graph_work

_IN_PYMC = "Choose another with --model, or use pymc.sample_posterior_predictive."


@graph_work()
def appraise(built: Built, reads: Reads, ground: CommonGround, name: str, methods: Sequence[str]) -> Facts:
    """`methods` names the workflow's validation methods. Raises InputError for a model that cannot take part."""
    graph, likelihood = built.graph, built.likelihood
    _check_rows(built, ground)
    reuse, kept = find_reuse(built, name)
    sides = [variable for variable in graph.observed if variable not in likelihood.variables]
    outsiders = {*sides, *(potential.name for potential in graph.model.potentials)}
    pointwise = likelihood.pointwise and outsiders.isdisjoint(reuse.readers)
    simulation = pointwise and not set(proper.hand_written(graph.model)).intersection(likelihood.variables)

    lags = max(kept.reach, reads.history) if kept.only_earlier and kept.readers else 0
    stand_ins = tuple(dict.fromkeys(each.read for each in likelihood.observations if each.read != each.response))
    in_likelihood = set(kept.readers) <= set(likelihood.variables)
    feeds_back = bool(lags) and simulation and in_likelihood and not stand_ins and habits.feeds_back(built)
    is_generative = simulation and not reuse.own_row and (feeds_back or not kept.by_row)
    in_order = pointwise and bool(lags or reads.history or habits.reads_in_order(built))

    predictors = [column for column in reads.columns if column not in (*reads.responses, *stand_ins)]
    labels = tuple(habits.label_columns(built, predictors) if simulation else ())
    groups = {column: variables for column in labels if (variables := habits.pooled_by(built, column))}
    recipe = Recipe(
        reads=reads,
        rows=len(built.caller.table),
        signature=built.signature,
        forms=built.predictive.forms if simulation else {},
        stand_ins=stand_ins,
        in_order=in_order,
        lags=lags,
        feeds_back=feeds_back,
        failures=reuse.failures,
        labels=labels,
        groups=groups,
        has_typical=simulation and habits.has_typical(built, groups),
        has_means=simulation and built.predictive.has_means,
        no_new_rows=_no_new_rows(simulation, reuse, bool(kept.by_row) and not (lags and in_likelihood)),
    )

    ways = {method == "lfo" for method in methods if method in ("kfold", "lgo", "lfo")}
    relearns = not pointwise or all(habits.can_relearn(built, in_order, from_the_past) for from_the_past in ways)
    if not relearns and refits.would_leak(built):
        raise InputError(
            f"The model '{name}' {refits.LEAK}, so held-out responses would help to predict themselves.",
            built.caller.source.place,
            "Choose predictors, knots and codes without the response, or let the model learn them as parameters. "
            "Summaries taken in your own file, with mean, std, median, min, max or quantile, are learnt anew.",
        )
    learnt = [variable for variable in reuse.readers if variable in graph.sampled]
    unknown = proper.improper(graph.model) | dict.fromkeys(sides, "its data are no response, yet have a density")
    faults = dict.fromkeys(learnt, "it is computed from the response") | unknown
    if habits.learns_scale(built, Tape()):
        faults |= dict.fromkeys(
            likelihood.variables, "its scale, and so that of the priors, is taken from the response"
        )
    is_sound = all(_is_sound(method, reuse, kept, bool(ground.table.time)) for method in methods)
    readers = () if is_sound or not pointwise else reuse.readers
    if pointwise and not reuse.readers and set(methods) - {"kfold", "lfo", "holdout"}:
        readers = taught_by_responses(built, Tape())
    findings = _warnings(built, name, readers, relearns) if methods else ()
    return Facts(
        recipe=recipe,
        key=likelihood.key,
        test_key="",
        parameter_info=tuple(graph.parameter_info),
        labels=graph.labels,
        edges=tuple(habits.edges(built, relearns and habits.can_relearn(built, in_order, False)) if learnt else ()),
        findings=tuple(findings),
        prior_faults=faults,
        normalised_prior=not unknown and bool(graph.observed),
        pointwise=pointwise,
        simulation=simulation,
        is_generative=is_generative,
        observes_predictors=bool(sides),
        hurdles=_hurdles(built) if simulation else None,
    )


def _hurdles(built: Built) -> tuple[str, ...] | None:
    graph, observations = built.graph, built.likelihood.observations
    if len({each.variable for each in observations}) < len({each.response for each in observations}):
        return None
    found = [each for each in observations if laws.hurdled(graph, each.variable)[each.elements].any()]
    is_at_zero = all(0 in built.likelihood.table.numbers(each.response) for each in found)
    return tuple(dict.fromkeys(each.response for each in found)) if is_at_zero else None


def _check_rows(built: Built, ground: CommonGround) -> None:
    likelihood, source = built.likelihood, built.caller.source
    if not likelihood.observed[ground.rows].all():
        row = int(ground.rows[np.argmin(likelihood.observed[ground.rows])])
        cause = f"{source.name} does not observe this row's response, which is to be fitted and scored."
        raise InputError(cause, ground.table.place(row), "Observe every row, or all but the first of each series.")
    if not likelihood.pointwise and len(ground.rows) < np.count_nonzero(likelihood.observed):
        cause = "Some rows serve other models only as history, and this model's likelihood cannot leave rows out."
        raise InputError(cause, source.place, "Give the other models' lags a value to start from with fill=.")
    likelihood.check(ground.rows)


def _no_new_rows(simulation: bool, reuse: Reuse, reads_other_rows: bool) -> Excuse | None:
    if not simulation:
        return Excuse("has no law for each row's response to draw from, so it cannot predict", _IN_PYMC)
    if reuse.own_row:
        return Excuse("reads a row's own responses, as a predictor or a bound, so it cannot predict", _IN_PYMC)
    if reads_other_rows:
        return Excuse("reads responses other than as lags in its likelihood, so it cannot predict", _IN_PYMC)
    return None


def _is_sound(method: str, reuse: Reuse, kept: Reuse, is_timed: bool) -> bool:
    """Whether nothing that the method holds out can reach a fit. `kept` is what a refit does not learn anew."""
    if not reuse.readers:
        return True
    if method == "holdout":
        return not kept.by_row or kept.only_earlier
    if method == "bayes_factor":
        return is_timed and reuse.only_earlier
    return is_timed and kept.only_earlier if method == "lfo" else method == "kfold" and not kept.readers


def _warnings(built: Built, name: str, readers: Sequence[str], relearns: bool) -> Iterator[Finding]:
    if readers:
        yield Finding(
            code="python-response-reused",
            severity="warning",
            model=name,
            message=f"The response enters {listing(readers)} through a prior or through other rows, "
            "so a row that is held out still informs the fit, and the scores may flatter this model.",
            advice="Write priors with numbers of your own. For lags, set data.time, read back only, and use lfo.",
        )
    if not relearns:
        yield Finding(
            code="python-learns-from-all-rows",
            severity="warning",
            model=name,
            message="The function learns something from the predictors that a refit cannot learn from its own rows, "
            "such as ranks or knots. Refits keep what all the rows' predictors taught, held-out ones included.",
            advice="Take summaries in your own file, with mean, std, median, min, max or quantile, or write numbers.",
        )
    if own := [
        variable for variable in proper.hand_written(built.graph.model) if variable in built.likelihood.variables
    ]:
        yield Finding(
            code="python-own-density",
            severity="warning",
            model=name,
            message=f"The logp of {listing(own)} is hand-written, and any constant that it leaves out shifts "
            "every score of this model.",
            advice="Check that it integrates to 1 over the response.",
        )
