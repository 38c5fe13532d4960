"""The registry of samplers. Each is a module beside this one, with the members of `Sampler`."""

from dataclasses import replace
from typing import Protocol

from bayeswf.core.protocols.fit import Sampling
from bayeswf.core.protocols.model import Stored
from bayeswf.core.results import Finding, Health
from bayeswf.inference import collapsed, exact, metropolis, nuts, rejection, smc
from bayeswf.inference.chains import Chains
from bayeswf.inference.density import Density
from bayeswf.inference.threads import Cores, Report


class Sampler(Protocol):
    CAUTION: str
    """The key of `sampling` that, when raised, makes the method slower and surer. Advice names it."""

    def sample(self, density: Density, sampling: Sampling, seed: int, cores: Cores, report: Report) -> Chains | None:
        """Draws, or FitError. They depend on the density, the settings and the seed, and not on the threads.

        A method that suits only some densities gives None for the rest, and `GENERAL` then samples.
        `convergence.diagnose` makes the part of their health that all methods share.
        """

    def findings(self, fit: Stored) -> list[Finding]:
        """What the method's own figures have to say of a fit, short of calling it unreliable."""

    def advice(self, health: Health) -> str | None:
        """What to try, where a fit is unreliable for a reason of the method's own."""


SAMPLERS: dict[str, Sampler] = {
    "collapsed": collapsed,
    "nuts": nuts,
    "smc": smc,
    "metropolis": metropolis,
    "rejection": rejection,
}
DEFAULT, GENERAL = "collapsed", "nuts"
REFINED = "a finer approximation"


def caution(sampling: Sampling) -> str:
    return SAMPLERS[sampling.method or GENERAL].CAUTION


def sample(density: Density, sampling: Sampling, seed: int, cores: Cores, report: Report = lambda *_: None) -> Chains:
    """Draws from the density, or from a finer one if they show that it approximates too roughly."""
    if not density.size:
        return exact.sample(density, sampling)
    chains, remedies = _sample(density, sampling, seed, cores, report), tuple[str, ...]()
    while (audit := density.refined(chains)) and audit.stricter:
        density, remedies = audit.stricter, (REFINED,)
        chains = _sample(density, sampling, seed, cores, report)
    faults = (audit.fault, *chains.health.faults) if audit else chains.health.faults
    chains = replace(chains, tuning={**chains.tuning, **density.resolution})
    return chains.with_health(faults=faults, remedies=(*remedies, *chains.health.remedies))


def _sample(density: Density, sampling: Sampling, seed: int, cores: Cores, report: Report) -> Chains:
    """Draws by the method that `sampling` names, whose name their health then bears, unless a remedy took another."""
    for method in (sampling.method or DEFAULT, GENERAL):
        if chains := SAMPLERS[method].sample(density, sampling, seed, cores, report):
            return chains.with_health(method=chains.health.method or method)
    raise AssertionError("the general sampler declines no density")
