"""What brms, Bambi, R and Stan have and this language lacks, with what to write in its place."""

from collections.abc import Iterable, Mapping

from bayeswf.core.errors import InputError, Place, nearest

_PYTHON = "A python: model can supply it."
_EXPLAINED = "start from the statements that `bayeswf explain` prints"
_LEVELS = "To choose the reference or the order, list the labels in order under data.levels."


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
        "relevel": _LEVELS,
        "center": "Write I(x - mean(x)).",
        "standardize": "Write scale(x).",
        "Surv censored": "Write time | cens(1 - event) ~ terms.",
        "truncated": "Write y | trunc(lower=0) ~ terms.",
        "prop proportion": "Write successes | trials(n) ~ terms.",
        "bf": "Write the formula alone, or a list of them: [y ~ x, sigma ~ x].",
        "set_rescor": "Remove it: the errors of mvbind(a, b) are always correlated. For independent errors, write "
        "statements with a line for each response: a ~ normal(mu_a, sigma_a), and b ~ normal(mu_b, sigma_b).",
        "set_mecor": "Remove it: the true values of each me() are independent, as under set_mecor(FALSE).",
        "set_nl": "Write statements: a prior for each parameter, and then y ~ normal(a * exp(-k * x), sigma).",
    }
)

# Of terms that we do have, each as `function.keyword`.
KEYWORDS = _table(
    {
        "gr.cor mm.cor": "Remove it. The effects are correlated after one bar, (x | g), and not after two, (x || g).",
        "gr.id mm.id": "Remove it. Effects are correlated only within one term, so put them together: (x + z | g).",
        "gr.by mm.by": "For an SD in each stratum, write statements: u[group] ~ normal(0, tau[stratum]).",
        "gr.dist mm.dist": "For heavy-tailed effects, write statements: u[group] ~ student_t(nu, 0, tau).",
        "gr.pw mm.pw": f"All groups count alike in the prior of their effects. {_PYTHON}",
        "mm.cov": 'Only gr() takes a covariance, as in (1 | gr(species, cov="kin.csv")).',
        "mo.id": f"Each mo() has steps of its own. To share them, {_EXPLAINED} without id=.",
        "me.gr": "For one true value in each group, write statements: u[group] ~ normal(m, tau), and x ~ "
        "normal(u[group], sd_x).",
        "mi.idx": "All formulas are on the same rows, so write mi(x).",
        "s.fx t2.fx": "For a curve with no penalty, write bs(x, df=5).",
        "s.m s.sp s.id s.xt s.pc t2.m t2.sp t2.id t2.xt t2.full": (
            "Remove it: the penalty is on the second derivative, and each smooth's is fitted under the prior sds."
        ),
        "gp.k gp.c gp.scale gp.gr": (
            "Remove it: the knots are chosen and checked for you, and the length scale is in the inputs' units."
        ),
        "gp.iso": "Remove it: all inputs share one length scale. For a smoothness along each, write t2(x, z).",
        "ar.cov": "Remove it: ar() always moves a row's mean by the errors before it. For a latent series, write "
        "statements: u[time] ~ ar1(rho, tau).",
        "poly.raw": "For plain powers, write x + I(x^2). For orthogonal ones, write poly(x, 2).",
        "scale.center scale.scale": "Write scale(x) for both, I(x - mean(x)) to centre, or I(x / sd(x)) to scale.",
        "bs.knots bs.Boundary.knots": "Write bs(x, df=5), whose knots are quantiles of x, or s(x).",
        "factor.levels factor.labels factor.ordered": f"Write factor(x). {_LEVELS}",
        "weights.scale": "Remove it: weights are whole numbers, and say how many times each row counts.",
    }
)

# For the terms that cannot stand in an interaction, a group's effects or a function.
NOT_ALONE = _table(
    {
        "s t2 gp": "Add it with +. For a curve in each group, or one that multiplies z, give it by=group or by=z.",
        "mo": "Add it with +. For a slope of x at each level, in any order, write mo(o) + factor(o):x, and for "
        f"effects that vary by group, mo(o) + (1 | g:o). For a monotonic interaction, {_EXPLAINED} for mo(o) + x.",
        "ar": "Add it with +. Its coefficients are the same in every series. For others, write statements with lag().",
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
