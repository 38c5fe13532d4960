"""All of a model's formulas together: those of its responses, of its other parameters, and of imputed predictors."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import combinations

from bayeswf.core.errors import InputError
from bayeswf.core.table import Table
from bayeswf.language.syntax import Call, Define, Expr, Name, Statement, Tilde, call, label, names
from bayeswf.models.statements.formulas.formula import Locate, Lowering
from bayeswf.models.statements.formulas.inexact import with_true_values
from bayeswf.models.statements.formulas.priors import PriorBook
from bayeswf.models.statements.formulas.sides import Formula, is_imputing, law_keywords, main_position, read_sides
from bayeswf.models.statements.formulas.spec import FormulaSpec
from bayeswf.models.statements.structure.joint import MAX_CORRELATED
from bayeswf.models.statements.structure.laws import read_law


def lower_formula(spec: FormulaSpec, table: Table, book: PriorBook, locate: Locate) -> list[Statement]:
    """The priors, then the likelihood. `locate(*keys)` gives the place of one of the model's keys."""
    places = [locate("formula", position) for position in range(len(spec.formula))]
    others = [Formula(*read_sides(text, at), at) for text, at in zip(spec.formula, places, strict=True)]
    main = others.pop(main_position(spec.formula, locate))
    imputing = [each for each in others if is_imputing(each.left, each.place)]
    lowering = Lowering(spec, table, book, locate, main, [each for each in others if each not in imputing])
    lines = _several_responses(lowering) if _is_bound(lowering.target) else lowering.statements()
    return with_true_values(lines, lowering, imputing)


def _is_bound(target: Expr) -> bool:
    return isinstance(target, Call) and target.function == "mvbind"


def _several_responses(whole: Lowering) -> list[Statement]:
    """`mvbind(a, b) ~ terms`: each response has parameters of its own, and the errors are correlated."""
    prefixes, place = _prefixes(whole), whole.place
    known = {prefix + name for prefix in ("", *prefixes.values()) for name in whole.family.auxiliary}
    if stray := next((each for each in whole.further if label(each.left) not in known), None):
        cause = f"'{label(stray.left)}' is no parameter of this model."
        raise InputError(cause, stray.place, f"Write one of: {', '.join(sorted(known))}.")
    lines: list[Statement] = []
    means, sds = [], []
    for target, prefix in prefixes.items():
        main, further = Formula(target, whole.main.right, place), _further_of(prefix, whole.further)
        *priors, likelihood = replace(whole, main=main, further=further, prefix=prefix, shares_keys=True).statements()
        assert isinstance(likelihood, Tilde) and isinstance(likelihood.law, Call)
        mean, sd = likelihood.law.args
        means.append(Name(f"{prefix}mu"))
        sds.append(sd)
        lines += [*priors, Define(means[-1], mean, place)]
    correlations = _correlations(whole, [prefix.removesuffix("_") for prefix in prefixes.values()])
    lists = (Call("[]", tuple(items)) for items in (means, sds, correlations.targets))
    law = call("multi_normal", *lists, **law_keywords(whole.additions))
    return [*lines, correlations, Tilde(tuple(prefixes), law, place)]


def _prefixes(whole: Lowering) -> dict[Expr, str]:
    """By response or its transform, how the names of its parameters start."""
    bound, place = whole.target, whole.place
    assert isinstance(bound, Call)
    if whole.family_name != "normal" or whole.additions.keys() - {"weights"}:
        cause = "mvbind() takes normal responses, with nothing after the bar but weights()."
        raise InputError(cause, place, "Transform them, as in mvbind(log(a), log(b)), or write a statement for each.")
    columns = [next(iter(names(target)), "") for target in bound.args]
    if bound.keywords or not 2 <= len(set(columns) - {""}) == len(columns) <= MAX_CORRELATED:
        cause = f"mvbind() takes 2 to {MAX_CORRELATED} different responses."
        raise InputError(cause, place, "Write it as mvbind(a, b) ~ terms.")
    return {target: f"{column}_" for target, column in zip(bound.args, columns, strict=True)}


def _further_of(prefix: str, further: Sequence[Formula]) -> list[Formula]:
    """A response's own, such as `a_sigma ~ x`, or else those that all have."""
    own = [each for each in further if label(each.left) == f"{prefix}sigma"]
    shared = [each for each in further if each.left == Name("sigma")]
    return [replace(each, left=Name("sigma")) for each in own] or shared


def _correlations(whole: Lowering, responses: Sequence[str]) -> Tilde:
    pairs = [f"rescor_{first}_{second}" for first, second in combinations(responses, 2)]
    keys = ["rescor"] if len(pairs) > 1 else [*pairs, "rescor"]  # only a lone correlation has a prior of its own
    prior = whole.book.statement(list(map(Name, pairs)), keys, call("lkj", 2), whole.place, domain="correlation")
    if len(pairs) > 1 and read_law(prior.law, prior.place).name != "lkj":
        raise InputError("Three or more correlated responses need an lkj prior.", prior.place, "Write lkj(2).")
    return prior
