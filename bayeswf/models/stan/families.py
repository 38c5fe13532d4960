"""The means and CDFs of Stan's common distributions, in the arguments of their `_rng` functions.

A program gives only replicates. Where they are one draw from a family here, its mean and tails are exact.
"""

from collections.abc import Callable

import numpy as np

from bayeswf.core.arrays import Floats
from bayeswf.core.records import record
from bayeswf.language.functions import ELEMENTWISE, special

_log_ndtr, _gammainc, _gammaincc = special("log_ndtr"), special("gammainc"), special("gammaincc")
_stdtr, _betainc, _gamma = special("stdtr"), special("betainc"), special("gamma")
_inv_logit = ELEMENTWISE["inv_logit"].apply


@record
class Family:
    """`log_cdf` takes the value and then the arguments. That of a count is asked for at -1 too."""

    mean: Callable[..., Floats]
    log_cdf: Callable[..., Floats]

    def linked(self, at: int, inverse_link: Callable[[Floats], Floats]) -> "Family":
        """The family that takes this argument on the scale of a link."""

        def plain(arguments: tuple[Floats, ...]) -> list[Floats]:
            return [inverse_link(each) if place == at else each for place, each in enumerate(arguments)]

        return Family(lambda *given: self.mean(*plain(given)), lambda y, *given: self.log_cdf(y, *plain(given)))


def _log_binomial_cdf(y: Floats, n: Floats, p: Floats) -> Floats:
    return np.log(np.where(y < 0, 0, np.where(y >= n, 1, _betainc(n - y, y + 1, 1 - p))))


NORMAL = Family(lambda mu, sigma: mu, lambda y, mu, sigma: _log_ndtr((y - mu) / sigma))
BERNOULLI = Family(lambda p: p, lambda y, p: _log_binomial_cdf(y, np.ones(1), p))
BERNOULLI_LOGIT = BERNOULLI.linked(0, _inv_logit)
_BINOMIAL = Family(lambda n, p: n * p, _log_binomial_cdf)
_POISSON = Family(lambda rate: rate, lambda y, rate: np.log(np.where(y < 0, 0, _gammaincc(y + 1, rate))))
_NEG_BINOMIAL = Family(
    lambda mu, phi: mu, lambda y, mu, phi: np.log(np.where(y < 0, 0, _betainc(phi, y + 1, phi / (mu + phi))))
)

FAMILIES = {
    "normal": NORMAL,
    "student_t": Family(lambda nu, mu, sigma: mu, lambda y, nu, mu, sigma: np.log(_stdtr(nu, (y - mu) / sigma))),
    "logistic": Family(lambda mu, sigma: mu, lambda y, mu, sigma: -np.logaddexp(0, (mu - y) / sigma)),
    "lognormal": Family(
        lambda mu, sigma: np.exp(mu + sigma**2 / 2), lambda y, mu, sigma: _log_ndtr((np.log(y) - mu) / sigma)
    ),
    "exponential": Family(lambda rate: 1 / rate, lambda y, rate: np.log(-np.expm1(-rate * y))),
    "gamma": Family(lambda shape, rate: shape / rate, lambda y, shape, rate: np.log(_gammainc(shape, rate * y))),
    "weibull": Family(
        lambda shape, scale: scale * _gamma(1 + 1 / shape),
        lambda y, shape, scale: np.log(-np.expm1(-((y / scale) ** shape))),
    ),
    "beta": Family(lambda a, b: a / (a + b), lambda y, a, b: np.log(_betainc(a, b, y))),
    "beta_proportion": Family(
        lambda mu, kappa: mu, lambda y, mu, kappa: np.log(_betainc(mu * kappa, (1 - mu) * kappa, y))
    ),
    "bernoulli": BERNOULLI,
    "bernoulli_logit": BERNOULLI_LOGIT,
    "binomial": _BINOMIAL,
    "poisson": _POISSON,
    "poisson_log": _POISSON.linked(0, np.exp),
    "neg_binomial_2": _NEG_BINOMIAL,
    "neg_binomial_2_log": _NEG_BINOMIAL.linked(0, np.exp),
}
