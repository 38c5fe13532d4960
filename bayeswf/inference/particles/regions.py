"""The modes among settled particles: parts of their mixture that no deep valley separates are one mode."""

from itertools import combinations

import numpy as np

from bayeswf.core.arrays import Floats, Ints
from bayeswf.core.records import record
from bayeswf.inference.chains import spaced_draws
from bayeswf.inference.particles.mixture import Mixture
from bayeswf.inference.particles.survey import Survey

DEEP_VALLEY = 4.0  # in log density, below the lower of its two sides
LEAST_MEMBERS = 10  # particles; fewer describe no mode
CUT_OFF = 0.1  # where this share of the particles has a valley between it and its part's top, parts blend modes
_ALONG = np.linspace(0, 1, 21)


@record
class Regions:
    """`of_part` numbers each part's mode from the heaviest on, and is -1 for a part with next to no particles.

    They are `blended` if there are more modes than the parts can tell apart.
    """

    shape: Mixture
    of_part: Ints
    blended: bool

    @classmethod
    def of(cls, found: Survey) -> "Regions":
        position, logp = found.position, found.logp
        owners = found.shape.owners(position)
        counts = np.bincount(owners, minlength=len(found.shape.parts))
        parts = np.flatnonzero(counts >= LEAST_MEMBERS).tolist()
        tops = {part: position[:, [np.where(owners == part, logp, -np.inf).argmax()]] for part in parts}
        group = np.arange(len(counts))
        for one, other in combinations(parts, 2):
            if group[one] != group[other]:
                path = found.swarms[0].evaluate(tops[one] + (tops[other] - tops[one]) * _ALONG)
                if path.min() > min(path[0], path[-1]) - DEEP_VALLEY:
                    group[group == group[other]] = group[one]
        masses = np.bincount(group[parts], counts[parts], len(counts))
        place = np.argsort(np.argsort(-masses, kind="stable"))
        cut_off = (counts[part] * _cut_off(found, tops[part], position[:, owners == part]) for part in parts)
        blended = bool(np.count_nonzero(masses) > 1 and sum(cut_off) > CUT_OFF * len(logp))
        return cls(found.shape, np.where(counts >= LEAST_MEMBERS, place[group], -1), blended)

    @property
    def count(self) -> int:
        return int(self.of_part.max()) + 1

    def held(self, position: Floats) -> np.ndarray:
        """Modes by points: whether the point is in the mode."""
        peopled = np.flatnonzero(self.of_part >= 0)
        owners = peopled[self.shape.terms(position)[peopled].argmax(axis=0)]
        return self.of_part[owners] == np.arange(self.count)[:, None]


def _cut_off(found: Survey, top: Floats, members: Floats) -> float:
    """The share of a few members that a deep valley separates from the top."""
    paths = top[:, :, None] + (spaced_draws(members, LEAST_MEMBERS) - top)[:, :, None] * _ALONG
    logp = found.swarms[0].evaluate(paths.reshape(len(top), -1)).reshape(-1, len(_ALONG))
    return float(np.mean(logp.min(axis=1) < np.minimum(logp[:, 0], logp[:, -1]) - DEEP_VALLEY))
