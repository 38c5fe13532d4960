"""Exact answers for normal models with latent structure: covariances written out, and a Kalman filter."""

import numpy as np
from scipy import stats


def walk(t, tau, origin=None):
    since = t - (t.min() if origin is None else origin)
    return tau**2 * np.where(np.outer(since, since) > 0, np.minimum.outer(np.abs(since), np.abs(since)), 0)


def ar1(t, rho, tau):
    return tau**2 / (1 - rho**2) * rho ** np.abs(np.subtract.outer(t, t))


def gp(points, alpha, rho, kernel="exp_quad"):
    points = np.reshape(points, (len(points), -1))
    d = np.linalg.norm(points[:, None] - points, axis=2) / rho
    shapes = {
        "exp_quad": np.exp(-(d**2) / 2),
        "matern32": (1 + 3**0.5 * d) * np.exp(-(3**0.5) * d),
        "matern52": (1 + 5**0.5 * d + 5 * d**2 / 3) * np.exp(-(5**0.5) * d),
    }
    return alpha**2 * shapes[kernel]


def given(covariance, wanted, known, values):
    """The mean and covariance of some entries of a zero-mean normal vector, given others."""
    slopes = np.linalg.solve(covariance[np.ix_(known, known)], covariance[np.ix_(known, wanted)]).T
    return slopes @ values, covariance[np.ix_(wanted, wanted)] - slopes @ covariance[np.ix_(known, wanted)]


def score(covariance, y, wanted, known):
    return stats.multivariate_normal.logpdf(y[wanted], *given(covariance, wanted, known, y[known]))


def kalman(t, y, start_sd, tau, sigma):
    """A local level that starts about 0: the log density of each row given the earlier, and the last level."""
    mean, variance, scores = 0.0, start_sd**2 + 0 * tau, []
    for gap, seen in zip(np.diff(t, prepend=t[0]), y, strict=True):
        variance = variance + gap * tau**2
        scores.append(stats.norm.logpdf(seen, mean, np.sqrt(variance + sigma**2)))
        gain = variance / (variance + sigma**2)
        mean, variance = mean + gain * (seen - mean), (1 - gain) * variance
    return np.array(scores), mean, variance
