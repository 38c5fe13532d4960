"""What a program that brms wrote leaves unsaid: its `log_lik`, and which of its priors were taken from the data.

brms works out its scores in R. So the model block is repeated in the generated quantities, with each term of the
likelihood given to its row. Like any other `log_lik`, the result is then held against the model block.
"""

import re
from collections.abc import Iterator, Mapping

import numpy as np

from bayeswf.core.arrays import Floats
from bayeswf.models.stan import syntax, variants
from bayeswf.models.stan.flow import Flow, Term
from bayeswf.models.stan.runtime import compiles
from bayeswf.models.stan.syntax import GENERATED, MODEL
from bayeswf.models.stan.variants import ARGUMENT, LOG_LIK
from bayeswf.stats.diagnostics import MAD_TO_SD

RESPONSE, PRIOR_ONLY = "Y", "prior_only"
_OVER_ROWS = re.compile(r"for\s*\(\s*n\s+in\s+1\s*:\s*N\s*\)")
_ROW = "bayeswf_row"
_SHARED_LAST = ("ordered_logistic", "ordered_probit")  # whose cutpoints are a vector that serves every row

LEAST_SCALE, ROUNDING = 2.5, 0.051  # of a default prior, whose numbers brms gives to one decimal
_NUMBER = r"(-?\d+\.?\d*(?:e[-+]\d+)?)"
_STUDENT = re.compile(rf"student_t_lu?pdf\(((?:Intercept|sigma|sd)\w*)[^|;]*\| 3, {_NUMBER}, {_NUMBER}\)")
_LENGTH_SCALE = re.compile(r"inv_gamma_lu?pdf\((lscale\w*)[^|;]*\| \d+\.\d{4,}, [\d.e-]+\)")
_IF_MEANT = "; if the numbers are your own, write 3.0 for 3"


def is_from_brms(flow: Flow) -> bool:
    return {"N", RESPONSE, PRIOR_ONLY} <= flow.data.keys()


def with_log_lik(flow: Flow) -> Flow:
    """Text is added only at the end, so offsets still point into the user's file. Unchanged where a term has no row."""
    if not is_from_brms(flow) or LOG_LIK in flow.syntax.declared(GENERATED) or MODEL not in flow.syntax.blocks:
        return flow
    scores = {term.statement: _by_row(flow, term) for term in flow.likelihood([RESPONSE])}
    if not scores or not all(scores.values()):
        return flow
    start, end = flow.syntax.blocks[MODEL]
    added = [each for each in flow.syntax.statements if each.block == MODEL and each.target == "target"]
    edits = [(each.start - start, each.end - start, scores.get(each) or ";") for each in added]
    block = re.sub(r"_lup([dm])f\b", r"_lp\1f", variants.edited(flow.text[start : end + 1], edits))
    block = f"vector[N] {LOG_LIK} = rep_vector(0, N); {block}"
    if GENERATED in flow.syntax.blocks:
        text = f"{flow.text[: flow.syntax.blocks[GENERATED][1]]} {block} }}"
    else:
        text = f"{flow.text} {GENERATED} {{ {block} }}"
    return Flow(text) if compiles(text) else flow


def default_priors(flow: Flow, data: Mapping[str, object]) -> dict[str, str]:
    """By parameter, why its prior is one that brms chose from the data. The program shows only the numbers."""
    if PRIOR_ONLY not in flow.data:
        return {}
    responses = [np.ravel(np.array(data[name], dtype=float)) for name in data if re.fullmatch(r"Y(_\w+)?", name)]
    usual = {(0.0, LEAST_SCALE), *(pair for values in responses for pair in _centres_and_scales(values))}
    found = {}
    for name, location, scale in _STUDENT.findall(flow.text):
        has_offset = any(each.startswith("offsets") for each in data) and name.startswith("Intercept")
        for centre, spread in usual:
            is_centred = has_offset or min(abs(float(location) - centre), abs(float(location))) <= ROUNDING
            if is_centred and abs(float(scale) - spread) <= ROUNDING:
                found[name] = f"student_t(3, {location}, {scale}) is brms's default for this response{_IF_MEANT}"
    for name in _LENGTH_SCALE.findall(flow.text):
        found[name] = "this inv_gamma is brms's default, tuned to the data"
    return found


@np.errstate(all="ignore")
def _centres_and_scales(values: Floats) -> Iterator[tuple[float, float]]:
    """The median and the MAD under each link by which brms scales a prior. It moves zeros where a link needs that."""
    moved = np.where(values == 0, 0.1, values)
    for linked in (values, np.sqrt(values), np.log(moved), 1 / moved, 1 / moved**2):
        centre = float(np.median(linked))
        yield centre, max(MAD_TO_SD * float(np.median(np.abs(linked - centre))), LEAST_SCALE)


def _by_row(flow: Flow, term: Term) -> str | None:
    """The statement that adds the term to the scores of its rows."""
    statement = term.statement
    if statement.block != MODEL or statement.target != "target":
        return None
    if any(_OVER_ROWS.fullmatch(header) for header in statement.headers):
        return f"{LOG_LIK}[n] += {statement.value};"
    call = next(syntax.calls_in(statement.value), None)
    if call is None or (call.start, call.end) != (0, len(statement.value)):
        return None
    variate, *arguments = call.arguments
    if syntax.without_indices(variate) != RESPONSE:
        return None
    family, _, kind = call.function.rpartition("_")
    subset = variate.removeprefix(RESPONSE)[1:-1]  # as the censored rows are
    count, row = f"num_elements({variate})", f"{subset}[{_ROW}]" if subset else _ROW
    if family.endswith("_glm"):
        family, arguments = _without_glm(family, arguments)
    shared = [arguments.pop()] if family in (*_SHARED_LAST, "categorical_logit") else []
    declarations, own = [], []
    for at, argument in enumerate(arguments):
        declared = flow.fixed.get(syntax.without_indices(argument))
        if declared and declared.array:  # such as a binomial's trials
            own.append(f"{argument}[{_ROW}]")
        else:
            declarations.append(f"vector[{count}] {ARGUMENT}{at} = rep_vector(0, {count}) + ({argument});")
            own.append(f"{ARGUMENT}{at}[{_ROW}]")
    score = f"{family}_{kind}({RESPONSE}[{row}] | {', '.join([*own, *shared])})"
    return f"{{ {' '.join(declarations)} for ({_ROW} in 1:{count}) {LOG_LIK}[{row}] += {score}; }}"


def _without_glm(family: str, arguments: list[str]) -> tuple[str, list[str]]:
    """The plain distribution, and its arguments, that a `_glm` one stands for."""
    family = family.removesuffix("_glm").removesuffix("_id")
    if family in _SHARED_LAST:
        design, slopes, cutpoints = arguments
        return family, [f"{design} * {slopes}", cutpoints]
    before = arguments[:1] if family.startswith("binomial") else []
    design, intercept, slopes, *others = arguments[len(before) :]
    if family == "categorical_logit":
        return family, [f"{intercept} + ({design}[{_ROW}] * {slopes})'"]
    return family, [*before, f"{intercept} + {design} * {slopes}", *others]
