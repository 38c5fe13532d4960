"""The families and links of formula models, each as the statement that it stands for. Meanings are brms's,
except that `nu` may be below 1 and so has a log link, where brms has log(nu - 1).
"""

from collections.abc import Mapping
from dataclasses import field
from typing import Literal

from bayeswf.core.records import record
from bayeswf.language.distributions import Domain, template
from bayeswf.language.syntax import Expr


@record
class Link:
    """`inverse` is an expression in eta. Default priors take `centre` and `unit` from the response y and its SD u."""

    inverse: str
    centre: str = "0"
    unit: str = "1"


@record
class Auxiliary:
    """A family's further parameter: its default prior, and the link and default centre if it gets a formula."""

    domain: Domain
    prior: str
    link: str
    centre: str = "0"


@record
class Family:
    """`law` is in mu, the trials n, and the auxiliary parameters. The first link is the usual one.

    `response` is y as the link sees it. Where only some values of y tell of mu, `telling` is true of those.
    `kind` says what the predictor gives: a mean; a shift of `cutpoint`; or the list `etas`, with an item for each
    category of the response or for each of its columns. The law's name may end in `_link`, which stands for `LATENT`'s.
    """

    law: str
    links: tuple[str, ...]
    auxiliary: Mapping[str, Auxiliary] = field(default_factory=dict)
    response: str = "y"
    telling: str = ""
    kind: Literal["mean", "cutpoints", "categories", "columns"] = "mean"

    def typical(self, values: Mapping[str, Expr]) -> Expr:
        """An expression with the mean and SD that the response has in the telling rows, for default priors."""
        response = template(self.response, values)
        if not self.telling:
            return response
        known = {"y": response, "telling": template(self.telling, values)}
        known["share"] = template("max(mean(telling), 1e-9)", known)
        known["middle"] = template("mean(where(telling, y, 0)) / share", known)
        return template("where(telling, middle + (y - middle) / sqrt(share), middle)", known)


_SIZE = "max(abs(mean(y)), spread(y) / 10)"
_SHARE = "where(0 < mean(y) < 1, mean(y), 0.5)"
LINKS = {
    "identity": Link("eta", "centre(y)", "u"),
    "log": Link("exp(eta)", f"rounded(log({_SIZE}))"),
    "sqrt": Link("eta^2", f"rounded(sqrt({_SIZE}))", f"sqrt({_SIZE}) / 2"),
    "inverse": Link("1 / eta", f"rounded(1 / {_SIZE})", f"1 / {_SIZE}"),
    "softplus": Link("log1p(exp(eta))", "centre(y)", "max(u, 1)"),
    "logit": Link("inv_logit(eta)", f"rounded(logit({_SHARE}))"),
    "probit": Link("Phi(eta)", f"rounded(0.5 * logit({_SHARE}))", "0.6"),
    "cloglog": Link("-expm1(-exp(eta))", f"rounded(log(-log1p(-{_SHARE})))", "0.6"),
}
LATENT = {"logit": "logistic", "probit": "probit", "cloglog": "cloglog"}  # how an ordinal law names each link

_REAL = ("identity", "log", "inverse", "sqrt", "softplus", "logit")
_POSITIVE = ("log", "identity", "inverse", "sqrt", "softplus")
_UNIT = ("logit", "probit", "cloglog", "log", "identity")

_SIGMA = Auxiliary("positive", "half_student_t(3, rounded(u))", "log", "rounded(log(u))")
_NU = Auxiliary("positive", "gamma(2, 0.1)", "log", "2.7")
_SHAPE = Auxiliary("positive", "lognormal(1, 2)", "log", "1")
_PHI = Auxiliary("positive", "lognormal(1.5, 2)", "log", "1.5")
_CHANCE = Auxiliary("probability", "beta(1, 1)", "logit")
_ALPHA = Auxiliary("real", "normal(0, 4)", "identity")

_OMEGA = "sigma / sqrt(1 - 2 / pi * alpha^2 / (1 + alpha^2))"

FAMILIES = {
    "normal": Family("normal(mu, sigma)", _REAL, {"sigma": _SIGMA}),
    "student_t": Family("student_t(nu, mu, sigma)", _REAL, {"sigma": _SIGMA, "nu": _NU}),
    "skew_normal": Family(
        f"skew_normal(mu - {_OMEGA} * alpha * sqrt(2 / pi / (1 + alpha^2)), {_OMEGA}, alpha)",
        _REAL,
        {"sigma": _SIGMA, "alpha": _ALPHA},
    ),
    "lognormal": Family("lognormal(mu, sigma)", ("identity",), {"sigma": _SIGMA}, "log(y)"),
    "exponential": Family("exponential(1 / mu)", _POSITIVE),
    "gamma": Family("gamma(shape, shape / mu)", _POSITIVE, {"shape": _SHAPE}),
    "weibull": Family("weibull(shape, mu / exp(lgamma(1 + 1 / shape)))", _POSITIVE, {"shape": _SHAPE}),
    "beta": Family("beta(mu * phi, (1 - mu) * phi)", _UNIT, {"phi": _PHI}),
    "bernoulli": Family("bernoulli(mu)", _UNIT),
    "binomial": Family("binomial(n, mu)", _UNIT, response="y / max(n, 1)"),
    "beta_binomial": Family("beta_binomial(n, mu * phi, (1 - mu) * phi)", _UNIT, {"phi": _PHI}, "y / max(n, 1)"),
    "poisson": Family("poisson(mu)", _POSITIVE),
    "neg_binomial": Family("neg_binomial(mu, phi)", _POSITIVE, {"phi": _PHI}),
    "zero_inflated_poisson": Family("zero_inflated_poisson(mu, zi)", _POSITIVE, {"zi": _CHANCE}),
    "zero_inflated_neg_binomial": Family(
        "zero_inflated_neg_binomial(mu, phi, zi)", _POSITIVE, {"phi": _PHI, "zi": _CHANCE}
    ),
    "zero_inflated_binomial": Family("zero_inflated_binomial(n, mu, zi)", _UNIT, {"zi": _CHANCE}, "y / max(n, 1)"),
    "zero_inflated_beta": Family(
        "zero_inflated_beta(mu * phi, (1 - mu) * phi, zi)", _UNIT, {"phi": _PHI, "zi": _CHANCE}, telling="y > 0"
    ),
    "zero_one_inflated_beta": Family(
        "zero_one_inflated_beta(mu * phi, (1 - mu) * phi, zoi, coi)",
        _UNIT,
        {"phi": _PHI, "zoi": _CHANCE, "coi": _CHANCE},
        telling="0 < y < 1",
    ),
    "hurdle_poisson": Family("hurdle_poisson(mu, hu)", _POSITIVE, {"hu": _CHANCE}, telling="y > 0"),
    "hurdle_neg_binomial": Family(
        "hurdle_neg_binomial(mu, phi, hu)", _POSITIVE, {"phi": _PHI, "hu": _CHANCE}, telling="y > 0"
    ),
    "hurdle_gamma": Family(
        "hurdle_gamma(shape, shape / mu, hu)", _POSITIVE, {"shape": _SHAPE, "hu": _CHANCE}, telling="y > 0"
    ),
    "hurdle_lognormal": Family(
        "hurdle_lognormal(mu, sigma, hu)", ("identity",), {"sigma": _SIGMA, "hu": _CHANCE}, "log(y)", "y > 0"
    ),
    "ordered_logistic": Family("ordered_link(eta, cutpoint)", ("logit", "probit"), kind="cutpoints"),
    "sratio": Family("stopping_link(eta, cutpoint)", ("logit", "probit", "cloglog"), kind="cutpoints"),
    "categorical": Family("categorical_logit(etas)", ("logit",), kind="categories"),
    "multinomial": Family("multinomial_logit(n, etas)", ("logit",), kind="columns"),
    "dirichlet": Family("dirichlet_logit(etas, phi)", ("logit",), {"phi": _PHI}, kind="columns"),
}

OTHER_NAMES = {
    "gaussian": "normal",
    "student": "student_t",
    "t": "student_t",
    "negbinomial": "neg_binomial",
    "negativebinomial": "neg_binomial",
    "neg_binomial_2": "neg_binomial",
    "negative_binomial": "neg_binomial",
    "zero_inflated_negbinomial": "zero_inflated_neg_binomial",
    "zero_inflated_negativebinomial": "zero_inflated_neg_binomial",
    "hurdle_negbinomial": "hurdle_neg_binomial",
    "hurdle_negativebinomial": "hurdle_neg_binomial",
    "cumulative": "ordered_logistic",
}
