"""The program, rewritten to give one thing at a time. Every variant has the same parameters, and so coordinates.

Stan's C interface gives only a density without the constants of `~` statements, and all generated quantities at once.
"""

import re
from collections.abc import Collection, Iterable, Sequence

from bayeswf.models.stan import syntax
from bayeswf.models.stan.flow import Flow, Term
from bayeswf.models.stan.runtime import compiles
from bayeswf.models.stan.syntax import DATA, GENERATED, MODEL, PARAMETERS, Statement

LOG_LIK, Y_REP = "log_lik", "y_rep"
FITTED = "bayeswf_fitted"  # the data that `with_fitted_summaries` adds: how many of the first rows were fitted
ARGUMENT = "bayeswf_argument_"
_SPREAD = """
vector bayeswf_spread(real x, int n) { return rep_vector(x, n); }
vector bayeswf_spread(vector x, int n) { return x; }
vector bayeswf_spread(row_vector x, int n) { return x'; }
vector bayeswf_spread(array[] real x, int n) { return to_vector(x); }
"""

# Replicates that are common in programs and that stanli cannot draw, by way of those that it can.
_SUPPLIED = {
    "ordered_logistic_rng": "int {}(real eta, vector c) {{ real z = logistic_rng(eta, 1); {count} }}",
    "ordered_probit_rng": "int {}(real eta, vector c) {{ real z = normal_rng(eta, 1); {count} }}",
    "beta_proportion_rng": "real {}(real mu, real kappa) {{ return beta_rng(mu * kappa, (1 - mu) * kappa); }}",
    "skew_normal_rng": "real {}(real xi, real omega, real alpha) {{ real u = normal_rng(0, 1); "
    "return xi + omega * (alpha * abs(u) + normal_rng(0, 1)) / sqrt(1 + square(alpha)); }}",
}
_COUNT_CUTPOINTS = "int k = 1; for (i in 1:rows(c)) k += z > c[i]; return k;"

type Edit = tuple[int, int, str]  # the start and end of what is replaced, and its replacement


def edited(text: str, edits: Iterable[Edit]) -> str:
    for start, end, replacement in sorted(edits, reverse=True):
        text = text[:start] + replacement + text[end:]
    return text


def _dropped(statements: Iterable[Statement]) -> list[Edit]:
    return [(each.start, each.end, ";") for each in statements]


def _emptied(flow: Flow, block: str) -> list[Edit]:
    start, end = flow.syntax.blocks.get(block, (0, 0))
    return [(start + 1, end, "")] if end else []


def _unneeded(flow: Flow, block: str, wanted: Collection[str], kept: Sequence[Statement] = ()) -> list[Statement]:
    """The statements of a block that neither the `wanted` variables nor the `kept` statements depend on."""
    statements = [each for each in flow.syntax.statements if each.block == block]
    needed = set(wanted).union(*(syntax.names_in(header) for each in statements for header in each.headers))
    stay, size = {*kept, *(each for each in statements if each.text.strip() in ("break", "continue"))}, -1
    while size < len(stay):
        size = len(stay)
        needed.update(name for each in stay for name in syntax.names_in(each.text))
        stay.update(each for each in statements if needed.intersection(each.assigns) - {"target"})
    return [each for each in statements if each not in stay]


def density(flow: Flow, terms: Collection[Term] | None = None) -> str:
    """The log density with every constant, and no generated quantities. With `terms`, of those alone."""
    edits = _emptied(flow, GENERATED)
    if terms is not None:
        every, wanted = {term.statement for term in flow.terms}, {term.statement for term in terms}
        off = {each for each in every - wanted if each.operator in ("", "+=")}
        sums = [each for each in flow.syntax.statements if each.target == "target" and each not in every]
        edits += _dropped(off | set(_unneeded(flow, MODEL, (), [*wanted, *sums])))
    return _with_constants(edited(flow.text, edits), flow)


def _with_constants(text: str, flow: Flow) -> str:
    """A truncated `~` stays, for Stan to work out its truncation, and what it drops is added back."""
    text = re.sub(r"_lup([dm])f\b", r"_lp\1f", text)
    edits = []
    for tilde in re.finditer("~", re.sub(r'"[^"\n]*"', lambda string: " " * len(string[0]), text)):
        start, end = _start_of_statement(text, tilde.start()), text.index(";", tilde.start())
        variate, right = text[start : tilde.start()], text[tilde.end() : end]
        call = next(syntax.calls_in(right))
        kind, arguments = "m" if flow.is_discrete(call.function) else "d", f"({variate} | {call.inside})"
        whole = f"{call.function}_lp{kind}f{arguments}"
        if right[call.end :].strip():
            partial = f"{call.function}_lup{kind}f{arguments}"
            edits.append((start, end + 1, f" {{ {text[start:end]}; target += {whole} - {partial}; }}"))
        else:
            edits.append((start, end + 1, f" target += {whole};"))
    return edited(text, edits)


def _start_of_statement(text: str, tilde: int) -> int:
    """Back to the last semicolon, brace or header, over any brackets of the variate's own. Functions have them too."""
    openings: list[int] = []
    start = 0
    for mark in re.finditer(r'"[^"\n]*"|[;(){}\[\]]|\belse\b', text[:tilde]):
        if mark[0] in "([":
            openings.append(mark.start())
        elif mark[0] in ")]":
            if re.search(r"\b(if|for|while)\s*$", text[max(0, (opening := openings.pop()) - 40) : opening]):
                start = mark.end()
        elif not openings and not mark[0].startswith('"'):
            start = mark.end()
    return start


def without_scaling(text: str) -> str:
    """Without offsets and multipliers, which change the coordinates and not the model."""
    start, end = syntax.parse(text).blocks[PARAMETERS]
    return text[:start] + re.sub(r"<\s*(offset|multiplier)\b[^>]*>", " ", text[start:end]) + text[end:]


def generating(flow: Flow, wanted: Collection[str]) -> str:
    """The program with no model, and with these generated quantities and those that they need."""
    text = edited(flow.text, _emptied(flow, MODEL) + _dropped(_unneeded(flow, GENERATED, wanted)))
    supplied = text
    for name, definition in _SUPPLIED.items():
        supplied, uses = re.subn(rf"\b{name}\b", f"bayeswf_{name}", supplied)
        if uses:
            supplied = _with_functions(supplied, definition.format(f"bayeswf_{name}", count=_COUNT_CUTPOINTS))
    return supplied if supplied == text or compiles(supplied) else text  # they take scalars alone


def _with_functions(text: str, definitions: str) -> str:
    if functions := syntax.parse(text).blocks.get("functions"):
        return edited(text, [(functions[0], functions[0] + 1, "{" + definitions)])
    return f"functions {{{definitions}}}\n{text}"


def replicating_call(flow: Flow) -> tuple[Statement, syntax.Call] | None:
    """The call, as in `y_rep[n] = normal_rng(mu[n], sigma)`, if that is all the randomness of the replicates."""
    unneeded = set(_unneeded(flow, GENERATED, [Y_REP]))
    needed = [each for each in flow.syntax.statements if each.block == GENERATED and each not in unneeded]
    setting = [each for each in needed if Y_REP in each.assigns and each.operator]
    calls = [call for each in needed for call in syntax.calls_in(each.text) if call.function.endswith("_rng")]
    if len(setting) != 1 or len(calls) != 1 or setting[0].operator != "=":
        return None
    value = re.sub(r"\s", "", setting[0].value)
    drawn = re.sub(r"\s", "", f"{calls[0].function}({calls[0].inside})")
    is_whole = value in (drawn, f"to_vector({drawn})") and Y_REP not in syntax.names_in(value)
    return (setting[0], calls[0]) if is_whole else None


def replicating_arguments(flow: Flow, statement: Statement, call: syntax.Call) -> str:
    """The program that generates each argument of that call, for every row, in place of the replicates."""
    (size,) = flow.syntax.declared(GENERATED)[Y_REP].dimensions
    names = [f"{ARGUMENT}{at}" for at in range(len(call.arguments))]
    index = statement.target.removeprefix(Y_REP)
    values = call.arguments if index else [f"bayeswf_spread({each}, {size})" for each in call.arguments]
    setting = " ".join(f"{name}{index} = {value};" for name, value in zip(names, values, strict=True))
    opening = flow.syntax.blocks[GENERATED][0]
    edits = [
        (statement.start, statement.end, f"{{ {setting} }}"),
        (opening, opening + 1, "{" + " ".join(f"vector[{size}] {name};" for name in names)),
    ]
    return generating(Flow(_with_functions(edited(flow.text, edits), _SPREAD)), names)


def with_fitted_summaries(text: str, count: str) -> str:
    """The program whose means, SDs and extremes of the data are those of the first rows, of all `count`.

    So `x - mean(x)` keeps the centre of the fit when other rows are put after the fitted ones.
    """
    flow = Flow(text)
    after = flow.syntax.blocks[DATA][1]
    edits = [(after, after, f" int {FITTED}; ")]
    for call in syntax.calls_in(text):
        if call.start > after and flow.is_summary(call) and not _is_left_whole(flow, call):
            rows = f"num_elements({call.inside})"
            opening = call.end - len(call.inside) - 1
            edits.append((opening, opening, "head("))
            edits.append((call.end - 1, call.end - 1, f", {rows} == {count} ? {FITTED} : {rows})"))
    return edited(text, edits)


def _is_left_whole(flow: Flow, call: syntax.Call) -> bool:
    """The largest of some integers counts levels, and a whole matrix has no first rows to take."""
    of = [flow.fixed[name] for name in syntax.names_in(syntax.without_indices(call.inside))]
    counts_levels = call.function in ("min", "max") and all(each.kind == "int" for each in of)
    return counts_levels or any(each.name == call.inside.strip() and len(each.dimensions) != 1 for each in of)
