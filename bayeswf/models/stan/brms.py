"""A `log_lik` for a program that brms wrote. It has none, since brms works out its scores in R.

The model block is repeated in the generated quantities, with each term of the likelihood given to its row. Like any
other `log_lik`, the result is then held against the model block.
"""

import re

from bayeswf.models.stan import syntax, variants
from bayeswf.models.stan.flow import Flow, Term
from bayeswf.models.stan.runtime import compiles
from bayeswf.models.stan.syntax import GENERATED, MODEL
from bayeswf.models.stan.variants import ARGUMENT, LOG_LIK

RESPONSE, PRIOR_ONLY = "Y", "prior_only"
_OVER_ROWS = re.compile(r"for\s*\(\s*n\s+in\s+1\s*:\s*N\s*\)")
_ROW = "bayeswf_row"
_SHARED_LAST = ("ordered_logistic", "ordered_probit")  # whose cutpoints are a vector that serves every row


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


def reads_other_responses(flow: Flow) -> bool:
    """Whether the model block computes with the response beside taking its density, as it does for `ar()`."""
    return any(
        each.block == MODEL and RESPONSE in flow.reads(each) and not re.search(r"_(lu?p[dm]f|lc?cdf)\b", each.text)
        for each in flow.syntax.statements
    )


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
