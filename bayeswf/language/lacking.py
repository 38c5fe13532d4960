"""What brms, Bambi, R and Stan have and this language lacks, with what to write in its place."""

from collections.abc import Iterable, Mapping

from bayeswf.core.errors import InputError, Place, nearest

_PYTHON = "A python: model can supply it."


def _table(remedies: Mapping[str, str]) -> dict[str, str]:
    return {name: remedy for names, remedy in remedies.items() for name in names.split()}


TERMS = _table(
    {
        "ns rcs": "For a smooth curve, write s(x).",
        "hsgp": "Write gp(x), which is approximated where that is quicker.",
        "te ti": "For a smooth surface, write t2(x, z).",
        "cs cse": "A predictor has one effect for all categories. For one in each, use family: categorical.",
        "mmc": "Write statements: u[a] ~ normal(0, tau), and (u[a] * x_a + u[b] * x_b) / 2 in the predictor.",
        "ma arma": "Write ar(p=2), or statements: m = mu + theta * lag(e, 1, fill=0) and e = y - m.",
        "cosy": "Write (1 | group), which gives a group's rows one positive correlation.",
        "unstr fcor car sar": f"Rows are independent given the parameters. {_PYTHON}",
        "C as.factor ordered": "Write factor(x).",
        "relevel": "To choose the reference, list the labels in order under data.levels.",
        "center": "Write I(x - mean(x)).",
        "standardize": "Write scale(x).",
        "Surv censored": "Write time | cens(1 - event) ~ terms.",
        "truncated": "Write y | trunc(lower=0) ~ terms.",
        "prop proportion": "Write successes | trials(n) ~ terms.",
        "bf": "Write the formula alone, or a list of them: [y ~ x, sigma ~ x].",
    }
)

ADDITIONS = _table(
    {
        "rate": "Add offset(log(exposure)) to the terms.",
        "subset": "Remove the other rows from the data file.",
        "thres cat": "List the categories in order under data.levels.",
        "dec index vreal vint bhaz": _PYTHON,
    }
)

FAMILIES = _table(
    {
        "geometric": "Use neg_binomial, or the statement y ~ neg_binomial(exp(eta), 1).",
        "von_mises vonmises": "Write the statement y ~ von_mises(mu, kappa).",
        "shifted_lognormal": f"For a known shift, write I(y - 0.2) ~ terms with family: lognormal. {_PYTHON}",
        "zero_inflated_beta_binomial": "Write the statement y ~ mixture(zi, point(0), beta_binomial(n, a, b)).",
        "mixture": "Write the statement y ~ mixture(weights, first, second, ...).",
        "cratio": "Use sratio, which is the same model under a logit or probit link.",
        "acat hurdle_cumulative": f"The ordinal families are ordered_logistic and sratio. {_PYTHON}",
        "cox": "For times to an event, use weibull or lognormal with cens().",
        "quasipoisson com_poisson negbinomial2 discrete_weibull": "For overdispersed counts, use neg_binomial.",
        "quasibinomial": "For overdispersed trials, use beta_binomial.",
        "inverse.gaussian wald frechet exgaussian": f"The nearest are gamma, lognormal and skew_normal. {_PYTHON}",
        "xbeta": "For shares with exact zeros and ones, use zero_one_inflated_beta.",
        "logistic_normal dirichlet_multinomial dirichlet2": f"The nearest are dirichlet and multinomial. {_PYTHON}",
        "wiener asym_laplace zero_inflated_asym_laplace gen_extreme_value": _PYTHON,
    }
)

DISTRIBUTIONS = _table(
    {
        "horseshoe r2d2": "It is a joint prior for a formula's coefficients b. `bayeswf explain` gives its statements.",
        "lasso": "For shrinkage, write b: horseshoe(), or laplace(0, 1).",
        "constant": "Write the number in a statement, or the term as offset(2 * x).",
        "lkj_corr lkj_corr_cholesky": "Write lkj(eta).",
        "multi_normal_cholesky multi_normal_prec": "Write multi_normal(means, sds, correlations).",
        "beta_proportion": "Write beta(mu * kappa, (1 - mu) * kappa).",
        "inv_chi_square scaled_inv_chi_square": "Write inv_gamma(nu / 2, nu * s^2 / 2).",
        "rayleigh": "Write weibull(2, sigma * sqrt(2)).",
        "gumbel frechet loglogistic pareto_type_2 exp_mod_normal skew_double_exponential "
        "hypergeometric wishart inv_wishart multi_student_t wiener": _PYTHON,
    }
)


def unknown(kind: str, name: str, lacking: Mapping[str, str], choices: Iterable[str], place: Place) -> InputError:
    """The error for a name that is not among the choices: another tool's, or else a slip."""
    if remedy := lacking.get(name) or lacking.get(name.casefold()):
        return InputError(f"bayeswf does not have the {kind} '{name}'.", place, remedy)
    return InputError(f"There is no {kind} '{name}'.", place, nearest(name, choices))
