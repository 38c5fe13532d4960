"""Ranking stored fits: bayeswf's own runs and those of other tools, in any mix, without sampling."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass, replace

import numpy as np

from bayeswf import __version__
from bayeswf.arrays import Floats, Ints
from bayeswf.comparing import alignment, scoring
from bayeswf.comparing.evidence import weigh
from bayeswf.comparing.sources import Source
from bayeswf.errors import InputError, listing
from bayeswf.outcome import verdict_method
from bayeswf.pairing import MismatchError, pair_units
from bayeswf.results import Evidence, Finding, ModelResult, Pointwise, Results, Score
from bayeswf.store import foreign
from bayeswf.store.foreign.source import LogLikelihood, check_choices
from bayeswf.store.results_file import read_results
from bayeswf.validation import rank


@dataclass(frozen=True)
class Entry:
    """One model, lined up with the others. `score` is None where its run could not score it."""

    name: str
    score: Score | Evidence | None
    findings: Sequence[Finding]
    model: ModelResult | None = None


def rank_stored(sources: Sequence[Source], method: str | None, variables: Sequence[str], jobs: int) -> Results:
    """Every refusal that needs only the files' headers comes before the first matrix is read."""
    runs = {source: read_results(source.paths[0]) for source in sources if source.is_run}
    fits = {source: foreign.read(source.paths, variables) for source in sources if not source.is_run}
    method = _method(method, runs, list(fits))
    check_choices(list(fits.values()), variables)
    for fit in fits.values():
        scoring.check_size(fit)
    aligned = _align(runs, fits, method)
    entries = list(_run_entries(runs, method, {source.name for source in fits}))
    with ThreadPoolExecutor(jobs) as pool:
        for source, found in aligned.items():
            score, findings = scoring.score(source.name, fits[source], "waic" if method == "waic" else "loo", pool)
            known = (_pointwise(entry.score) for entry in entries if isinstance(entry.score, Score))
            order = found.order(next(known, np.zeros(fits[source].size)), _pointwise(score))
            entries.append(Entry(source.name, _reordered(score, order), findings))
    notes = _pairing_notes(aligned) if len(sources) > 1 else ()
    return _results(entries, method, next(iter(runs.values()), None), list(notes))


def _pointwise(score: Score) -> Floats:
    assert score.pointwise is not None
    return np.array(score.pointwise.elpd)


def _method(asked: str | None, runs: Mapping[Source, Results], others: Sequence[Source]) -> str:
    """The method asked for; or the one that gave each run its verdict; or loo."""
    first = {source.name: verdict_method(results.validation) for source, results in runs.items()}
    if asked is None and len(set(first.values())) > 1:
        told = listing(f"{name} by {method or 'none'}" for name, method in first.items())
        raise InputError(f"The runs were ranked by different methods: {told}.", remedy="Choose one with --method.")
    method = asked or next(iter(first.values()), None) or "loo"
    for source, results in runs.items():
        if method not in results.validation:
            remedy = (
                f"It has: {listing(results.validation) or 'none'}. Add the method to its workflow and run it again."
            )
            raise InputError(f"The run {source.name} has no scores by the method {method}.", remedy=remedy)
    if others and method not in ("loo", "waic"):
        cause = (
            f"The methods differ: {others[0].name} is a stored log-likelihood, which gives loo or waic, not {method}."
        )
        raise InputError(cause, remedy="Choose one of those with --method.")
    return method


@contextmanager
def _naming(first: Source, second: Source) -> Iterator[None]:
    try:
        yield
    except MismatchError as error:
        remedy = "Scores can be compared only for the same observations of the same response, split the same way."
        raise InputError(
            f"{first.name} and {second.name} cannot be compared, as {error.cause}.", None, remedy
        ) from None


def _align(
    runs: Mapping[Source, Results], fits: Mapping[Source, LogLikelihood], method: str
) -> dict[Source, alignment.Alignment]:
    """Each fit against the first run or, with no run, against the fit that says most about its observations."""
    aligned = {}
    first = next(iter(runs), None) or max(fits, key=lambda s: (bool(fits[s].observed), bool(fits[s].identities)))
    for source, fit in sorted(fits.items(), key=lambda item: item[0] is not first):
        with _naming(first, source):
            if source is first:
                aligned[source] = alignment.Alignment([np.arange(fit.size)], named=True, checked=True)
            elif first in fits:
                aligned[source] = alignment.with_fit(fits[first], fit)
            elif data := runs[first].data:
                aligned[source] = alignment.with_run(data, np.array(runs[first].validation[method].rows), fit)
            else:
                raise MismatchError("one of them was not written by `bayeswf run`")
    labelled = [source for source, fit in fits.items() if fit.identities and first.name != source.name]
    for source in labelled[1:] if first in runs or not fits[first].identities else ():
        with _naming(labelled[0], source):
            order = alignment.with_fit(fits[labelled[0]], fits[source]).orders[0]
        aligned[source] = replace(aligned[source], orders=[order[each] for each in aligned[labelled[0]].orders])
    return aligned


def _pairing_notes(aligned: Mapping[Source, alignment.Alignment]) -> Iterator[Finding]:
    if blind := [source.name for source, found in aligned.items() if not found.named and not found.checked]:
        yield Finding(
            code="paired-by-position",
            severity="warning",
            message=f"The observations of {listing(blind)} are paired with the others' by position alone: there "
            "are no shared labels or observed values to check.",
            advice="Make sure that all score the same rows, in the same order, on the same scale of the response.",
        )
    if checked := [source.name for source, found in aligned.items() if found.checked and not found.named]:
        message = f"The observations of {listing(checked)} are paired by position, and the observed values agree."
        yield Finding(code="paired-by-values", severity="note", message=message)


def _run_entries(runs: Mapping[Source, Results], method: str, taken: set[str]) -> Iterator[Entry]:
    counts = Counter(
        [*taken, *(name for run in runs.values() for name in {*run.models, *run.validation[method].models})]
    )
    for source, results in runs.items():
        order, models = _run_order(next(iter(runs)), source, runs, method), results.validation[method].models
        for name in (names := list(dict.fromkeys([*models, *results.models]))):
            shown = f"{source.name}/{name}" if source.named or counts[name] > 1 else name
            shown = source.name if source.named and len(names) == 1 else shown
            score, model = models.get(name), results.models.get(name)
            doubts = [f for f in results.findings if f.model == name and f.severity != "note"]
            yield Entry(
                shown,
                _reordered(score, order) if isinstance(score, Score) else score,
                [] if score and score.reliable else [f.model_copy(update={"model": shown}) for f in doubts],
                model and ModelResult(statements=model.statements, health=model.health, divergences=model.divergences),
            )


def _run_order(first: Source, source: Source, runs: Mapping[Source, Results], method: str) -> Ints:
    if source is first:
        return np.arange(runs[first].validation[method].n)
    with _naming(first, source):
        pairing = pair_units(runs[source], runs[first], method)
        if not pairing.complete:
            shared, unit = len(pairing.new), runs[first].validation[method].unit
            counts = (
                f": they share {shared} of their {shared + pairing.only_new} and {shared + pairing.only_old} {unit}s"
            )
            raise MismatchError("the data differ" + ("" if unit == "data" else counts))
        if pairing.responses_changed:
            raise MismatchError("the data differ: the same rows have other responses")
        if not pairing.exact:
            raise MismatchError("their rows are in different orders, with no data.id by which to pair them")
        if pairing.moved:
            raise MismatchError("the split differs")
    return pairing.old


def _reordered(score: Score, order: Ints) -> Score:
    if score.pointwise is None or len(score.pointwise.elpd) != len(order):
        raise InputError("The pointwise scores in these results are damaged.", remedy="Make that run again.")
    pointwise = Pointwise(**{key: np.array(values)[order].tolist() for key, values in score.pointwise if values})
    position = np.argsort(order)
    troubles = tuple(trouble.model_copy(update={"unit": int(position[trouble.unit])}) for trouble in score.troubles)
    return score.model_copy(update={"pointwise": pointwise, "troubles": troubles})


def _results(entries: Sequence[Entry], method: str, run: Results | None, notes: list[Finding]) -> Results:
    if twice := [name for name, count in Counter(entry.name for entry in entries).items() if count > 1]:
        raise InputError(f"Two models are called {twice[0]}.", remedy="Name each fit, as in NAME=PATH.")
    like = run.validation[method] if run else None
    scores = {entry.name: entry.score for entry in entries if isinstance(entry.score, Score)}
    if scores or like is None:
        ranked, findings = rank(scores, method, like.unit, like.options) if like else rank(scores, method)
    else:
        ranked, findings = weigh({e.name: e.score for e in entries if isinstance(e.score, Evidence)}), []
    units = {key: getattr(like, key) for key in ("rows", "labels", "sizes", "members", "split")} if like else {}
    ranked = ranked.model_copy(update=units | {"trusted": ranked.trusted and len(ranked.models) == len(entries)})
    return Results(
        rows=run.rows if run else ranked.n,
        versions={"bayeswf": __version__},
        data=run.data if run else None,
        models={entry.name: entry.model for entry in entries if entry.model},
        validation={method: ranked},
        findings=(*(finding for entry in entries for finding in entry.findings), *notes, *findings),
    )
