"""Random small models in the statement language, each with its log density by NumPy and SciPy alone."""

from dataclasses import dataclass

import numpy as np
from scipy import special, stats

ROWS, LEVELS = 9, 3

FUNCTIONS = {
    **{name: getattr(np, name) for name in ("exp", "expm1", "log", "log1p", "log10", "sqrt", "abs", "sin", "cos")},
    **{"tanh": np.tanh, "where": np.where, "min": np.minimum, "max": np.maximum, "lgamma": special.gammaln},
    **{"inv_logit": special.expit, "logit": special.logit, "Phi": special.ndtr},
}

# How to make a value of each kind from others: R is real, P positive, U between 0 and 1, and Z 0 in some rows.
FORMS = {
    "R": "R + R; R - R; R * U; -R; R / (1 + P); log(P); log10(P); log1p(Z); sin(R); cos(R); tanh(R); logit(U); Z;"
    "min(R, R); max(R, R); abs(R); lgamma(1 + U); expm1(-Z); R * x + R * d; where(x > 0, R, R); where(R < R, R, R);"
    "where(d > 0, U * log(d * P), R); log(1 - U); U^2; log(1 + exp(R))",
    "P": "P + Z; P * (0.5 + U); P / (0.5 + U); exp(tanh(R)); sqrt(P); P^U; 1 / (1 / P); (1 + U)^-2; max(P, R);"
    "min(P, P); 0.3 + U; where(x > 0, P, P)",
    "U": "inv_logit(R); Phi(R / 3); 1 - U; 1 / (1 + P); U * U; -expm1(-P); 0.9 / (1.1 + Z); 0.1 + 0.8 * exp(-P / d)",
    "Z": "sqrt(P * d); (d / P)^P; d^P; U * d; exp(U * log(d / P)); 1 / (1 + (P / d)^P); Z^U; sqrt(Z); Z * U",
}

# Each law's support, the kinds of its arguments (N is a count), and SciPy's form of it.
LAWS = {
    "normal": ("R", "RP", stats.norm),
    "cauchy": ("R", "RP", stats.cauchy),
    "laplace": ("R", "RP", stats.laplace),
    "logistic": ("R", "RP", stats.logistic),
    "student_t": ("R", "PRP", stats.t),
    "skew_normal": ("R", "RPR", lambda xi, omega, alpha: stats.skewnorm(alpha, xi, omega)),
    "lognormal": ("P", "RP", lambda mu, sigma: stats.lognorm(sigma, scale=np.exp(mu))),
    "exponential": ("P", "P", lambda rate: stats.expon(scale=1 / rate)),
    "gamma": ("P", "PP", lambda shape, rate: stats.gamma(shape, scale=1 / rate)),
    "inv_gamma": ("P", "PP", lambda shape, scale: stats.invgamma(shape, scale=scale)),
    "chi_square": ("P", "P", stats.chi2),
    "weibull": ("P", "PP", lambda shape, scale: stats.weibull_min(shape, scale=scale)),
    "pareto": ("P", "LP", lambda minimum, shape: stats.pareto(shape, scale=minimum)),
    "half_normal": ("P", "P", lambda sigma: stats.halfnorm(scale=sigma)),
    "half_cauchy": ("P", "P", lambda sigma: stats.halfcauchy(scale=sigma)),
    "half_student_t": ("P", "PP", lambda nu, sigma: Folded(stats.t(nu, scale=sigma))),
    "beta": ("U", "PP", stats.beta),
    "uniform": ("U", "LH", lambda low, high: stats.uniform(low, high - low)),
    "von_mises": ("U", "RP", lambda mu, kappa: stats.vonmises(kappa, mu)),
    "bernoulli": ("B", "U", stats.bernoulli),
    "binomial": ("N", "NU", stats.binom),
    "poisson": ("N", "P", stats.poisson),
    "neg_binomial": ("N", "PP", lambda mean, phi: stats.nbinom(phi, phi / (phi + mean))),
    "beta_binomial": ("N", "NPP", stats.betabinom),
}
NO_CDF = ("von_mises", "beta_binomial", "bernoulli")
CUTS = {"R": (-2.5, 3.0), "P": (0.1, 4.0), "U": (0.1, 0.95), "N": (1, 8)}  # every response lies between these
TRANSFORMS = {"log(y)": lambda y: 1 / y, "sqrt(y)": lambda y: 0.5 / np.sqrt(y), "1 / y": lambda y: -1 / y**2}


@dataclass
class Folded:
    whole: object

    def logpdf(self, x):
        return np.log(2) + self.whole.logpdf(x)

    def sf(self, x):
        return 2 * self.whole.sf(np.maximum(x, 0))

    def cdf(self, x):
        return 1 - self.sf(x)


def value_of(text, values):
    return eval(text.replace("^", "**"), FUNCTIONS | values)


@dataclass
class Law:
    """One distribution, or a mixture of two with a `weight`, perhaps truncated."""

    parts: list  # of a name and its arguments' texts
    weight: str | None = None
    lower: float | None = None
    upper: float | None = None

    def text(self, *keywords):
        bounds = [f"{key}={edge}" for key, edge in (("lower", self.lower), ("upper", self.upper)) if edge is not None]
        name, args = self.parts[0]
        if self.weight:
            name, args = "mixture", [self.weight, *(f"{name}({', '.join(args)})" for name, args in self.parts)]
        return f"{name}({', '.join([*args, *bounds, *keywords])})"

    @property
    def step(self):
        return int(LAWS[self.parts[0][0]][0] in "NB")

    def _mixed(self, values, measure):
        laws = [LAWS[name][2](*(value_of(arg, values) for arg in args)) for name, args in self.parts]
        weight = value_of(self.weight or "1", values)
        return sum(share * measure(law) for share, law in zip((weight, 1 - weight), laws, strict=False))

    def _mass(self, values, low, high):
        """P(low < X <= high) before truncation, and within its bounds."""
        low = low if self.lower is None else np.maximum(low, self.lower - self.step)
        high = high if self.upper is None else np.minimum(high, self.upper)

        def mass(law):
            return np.where(law.cdf(low) < 0.5, law.cdf(high) - law.cdf(low), law.sf(low) - law.sf(high))

        return self._mixed(values, mass)

    def _log_total(self, values):
        return 0 if self.lower is None and self.upper is None else np.log(self._mass(values, -np.inf, np.inf))

    def log_between(self, values, low, high):
        return np.log(self._mass(values, low, high)) - self._log_total(values)

    def logp(self, values, x):
        density = self._mixed(values, lambda law: np.exp(law.logpmf(x) if self.step else law.logpdf(x)))
        return np.log(density) - self._log_total(values)


class RandomModel:
    """`text` and `columns` make the workflow. The names a, b, c are scalars, and u has a value for each level of g."""

    def __init__(self, seed):
        self.rng = rng = np.random.default_rng(seed)
        self.names, self.priors, self.by_row = {"R": [], "P": [], "U": [], "Z": []}, {}, False
        for name in "abcu":
            law = self.pick([law for law, row in LAWS.items() if row[0] in "RPU" and law != "von_mises"])
            self.priors[name] = self.law(law, depth=0)
            self.names[LAWS[law][0]].append(name)
        self.by_row, law = True, list(LAWS)[seed % len(LAWS)]
        self.names["R"].append("x")
        self.definition = self.expression("R", 2)
        self.names["R"] += ["m", "m"]
        self.likelihood, support = self.law(law, depth=2), LAWS[law][0]
        self.censored = law not in NO_CDF and rng.random() < 0.5
        self.target = self.pick(list(TRANSFORMS)) if support == "R" and rng.random() < 0.3 else "y"
        y = {"R": rng.uniform(0.4 if self.target != "y" else -2, 2.5, ROWS), "P": rng.uniform(0.3, 3, ROWS)}
        y |= {"U": rng.uniform(0.2, 0.9, ROWS), "N": rng.integers(1, 8, ROWS), "B": np.arange(ROWS) % 2}
        if support == "N" and self.likelihood.lower is None:
            y["N"][:2] = 0
        self.columns = {"y": y[support], "x": rng.normal(size=ROWS), "g": np.arange(ROWS) % LEVELS}
        self.columns |= {"d": rng.uniform(0.2, 2, ROWS) * (np.arange(ROWS) % 4 > 0), "side": rng.integers(-1, 3, ROWS)}
        self.columns["end"] = y[support] + (2 if support == "N" else 0.08)

    def pick(self, choices):
        return choices[self.rng.integers(len(choices))]

    def expression(self, kind, depth):
        if kind in "NLH":  # a count, and bounds that are below and above every response
            return {"N": "9", "L": f"0.1 * {self.expression('U', 0)}", "H": f"1 + {self.expression('P', 0)}"}[kind]
        forms = [form.strip() for form in FORMS[kind].split(";")]
        if depth > 0 and self.rng.random() < 0.85:
            form = self.pick(forms).replace("Phi", "phi")
            pieces = [f"({self.expression(each, depth - 1)})" if each in FORMS else each for each in form]
            return f"({''.join(pieces).replace('phi', 'Phi')})"
        if kind == "Z":
            return "d"
        if self.names[kind] and self.rng.random() < 0.8:
            return self.pick(self.names[kind])
        return f"{self.rng.uniform(*{'R': (-1, 1), 'P': (0.8, 3), 'U': (0.2, 0.8)}[kind]):.2f}"

    def law(self, name, depth):
        support, names, weight = LAWS[name][0], [name], None
        if name in NO_CDF:
            return Law([(name, [self.expression(kind, depth) for kind in LAWS[name][1]])])
        if self.rng.random() < 0.2:
            names.append(self.pick([law for law, row in LAWS.items() if row[0] == support and law not in NO_CDF]))
            weight = self.expression("U", depth)
        parts = [(name, [self.expression(kind, depth) for kind in LAWS[name][1]]) for name in names]
        lower, upper = (edge if self.rng.random() < 0.25 else None for edge in CUTS[support])
        if "uniform" in names and not self.by_row:  # so that the parameter stays under 1
            upper = CUTS["U"][1]
        return Law(parts, weight, lower, upper)

    @property
    def text(self):
        lines = [f"{name.replace('u', 'u[g]')} ~ {law.text()}" for name, law in self.priors.items()]
        flags = ("censored=side", "interval_end=end") if self.target == "y" else ("censored=side == 1",)
        flags = flags if self.censored else ()
        return "\n".join([*lines, f"m = {self.definition}", f"{self.target} ~ {self.likelihood.text(*flags)}"])

    @np.errstate(all="ignore")
    def log_density(self, parameters):
        """The log prior and each row's log likelihood, from the parameters' values by their reported names."""
        values = {name: parameters[name] for name in "abc"}
        values["u"] = np.array([parameters[f"u[{level}]"] for level in range(LEVELS)])
        prior = sum(np.atleast_2d(law.logp(values, values[name])).sum(axis=0) for name, law in self.priors.items())
        values |= {name: column[:, None] for name, column in self.columns.items()}
        values["u"] = values["u"][self.columns["g"]]
        values["m"] = value_of(self.definition, values)
        law, y = self.likelihood, value_of(self.target, values)
        slope = TRANSFORMS.get(self.target, np.ones_like)(values["y"])
        rows = law.logp(values, y) + np.log(np.abs(slope))
        if self.censored:
            side = values["side"] if self.target == "y" else (values["side"] == 1) * np.sign(slope)
            rows = np.where(side == 2, law.log_between(values, y, values["end"]), rows)
            rows = np.where(side == 1, law.log_between(values, y - law.step, np.inf), rows)
            rows = np.where(side == -1, law.log_between(values, -np.inf, y), rows)
        return prior, np.broadcast_to(rows, (ROWS, len(prior)))
