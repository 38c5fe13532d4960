"""Replicates and means of a Python model's responses, on their raw scale."""

from collections.abc import Mapping
from functools import cache, cached_property
from typing import Literal

import numpy as np
import pytensor.tensor as pt
from pytensor.graph import Variable
from pytensor.tensor.random.basic import BernoulliRV, CategoricalRV, NormalRV

from bayeswf.core.arrays import Floats, Ints
from bayeswf.core.protocols.prediction import Means, ResponseForm
from bayeswf.models.pymc.laws import Law, closed_mean, given_values
from bayeswf.models.pymc.likelihood import Likelihood, Share
from bayeswf.models.pymc.program import Program
from bayeswf.models.pymc.rows import raveled, taken
from bayeswf.models.pytensor_config import graph_work

HERMITE_NODES = 24  # they give the mean of a lognormal to six digits while its sigma is under 4

type Kind = Literal["mean", "normal", "chances"]  # what is computed of a law, to get the mean of the raw response


class Predictive:
    """Its `points` are draws by the elements of `point`: a position, and then whatever `swaps` read of it."""

    def __init__(
        self, likelihood: Likelihood, point: Variable | None = None, swaps: Mapping[Variable, Variable] | None = None
    ) -> None:
        self._likelihood, self._graph = likelihood, likelihood.graph
        self._point = self._graph.position if point is None else point
        self._swaps = self._graph.cut(self._point) | dict(swaps or {})
        self._elements = pt.lvector("elements")
        self._random, self._moments = cache(self._flat), cache(self._find_moments)
        self._categories = cache(self._count_categories)
        self._simulator, self._calculator = cache(self._compile_simulator), cache(self._compile_moments)

    @graph_work()
    def _flat(self, law: Law) -> Variable:
        return self._graph.flat([given_values(self._graph.model, law.random)], self._swaps)[0]

    @graph_work()
    def _count_categories(self, law: Law) -> int:
        (random,) = self._graph.flat([given_values(self._graph.model, law.random)])
        return self._graph.shape(random.owner.inputs[2])[-1]

    @graph_work()
    def _compile_simulator(self, law: Law) -> Program:
        return Program(self._point, self._elements, taken(raveled(self._random(law)), self._elements))

    @graph_work()
    def _find_moments(self, law: Law) -> tuple[Kind, list[Variable]] | None:
        """Arrays whose first axis runs over the law's flat elements."""
        random, size = self._random(law), law.elements.size
        parameters = random.owner.inputs[2:]
        if isinstance(random.owner.op, CategoricalRV):
            shape = (*law.elements.shape, self._categories(law))
            return "chances", [pt.broadcast_to(parameters[0], shape).reshape((size, shape[-1]))]
        if all(share.observation.curve.is_raw for share in self._likelihood.shares if share.law is law):
            mean = closed_mean(random)
            return None if mean is None else ("mean", [raveled(pt.broadcast_to(mean, law.elements.shape))])
        if isinstance(random.owner.op, NormalRV):
            return "normal", [raveled(pt.broadcast_to(each, law.elements.shape)) for each in parameters]
        return None

    @graph_work()
    def _compile_moments(self, law: Law) -> Program:
        moments = self._moments(law)
        assert moments is not None
        parts = [taken(each, self._elements).ravel() for each in moments[1]]
        return Program(self._point, self._elements, pt.concatenate(parts))

    @property
    def has_means(self) -> bool:
        return all(map(self._moments, self._likelihood.laws))

    @cached_property
    @graph_work()
    def forms(self) -> dict[str, ResponseForm]:
        """By response, without the text of its labels."""
        found = {}
        for share in self._likelihood.shares:
            op, name = self._random(share.law).owner.op, share.observation.response
            if isinstance(op, CategoricalRV):
                is_ordinal = f"{share.law.variable}_probs" in self._graph.model.named_vars  # as OrderedLogistic adds
                found[name] = ResponseForm(tuple(np.sort(self._outcomes(share)).tolist()), is_ordinal)
            else:
                found[name] = ResponseForm(binary=isinstance(op, BernoulliRV))
        return found

    def _outcomes(self, share: Share) -> Floats:
        """The raw value of each category of a categorical law."""
        codes = np.arange(float(self._categories(share.law)))
        return self._raw(share, codes[None], share.observation.rows[:1], rounded=True)[0]

    def _raw(self, share: Share, values: Floats, rows: Ints, rounded: bool = False) -> Floats:
        raw = share.observation.scale.raw(values, self._likelihood.table, rows)
        return np.round(raw, 9) if rounded and not share.observation.scale.is_raw else raw

    def simulate(self, points: Floats, rows: Ints, rng: np.random.Generator) -> dict[str, Floats]:
        """By response, rows by draws."""
        found = {name: np.full((len(rows), len(points)), np.nan) for name in self._likelihood.responses}
        for law in self._likelihood.laws:
            shares = [share for share in self._likelihood.shares if share.law is law]
            members = [np.flatnonzero(share.places[rows] >= 0) for share in shares]
            places = [share.places[rows[own]] for share, own in zip(shares, members, strict=True)]
            if not sum(map(len, places)):
                continue
            drawn = self._simulator(law).over(points, np.concatenate(places), rng=rng)
            parts = np.split(drawn, np.cumsum([len(own) for own in members])[:-1])
            for share, own, part in zip(shares, members, parts, strict=True):
                is_count = not law.random.dtype.startswith("float")
                found[share.observation.response][own] = self._raw(share, part, rows[own], rounded=is_count)
        return found

    def means(self, points: Floats, rows: Ints) -> dict[str, Means]:
        """By response. NaN where the mean has no closed form."""
        shape = (len(rows), len(points))
        found = {
            name: Means(np.full(shape, np.nan), np.full((*shape, len(form.outcomes)), np.nan))
            for name, form in self.forms.items()
        }
        for share in self._likelihood.shares:
            own, moments = np.flatnonzero(share.places[rows] >= 0), self._moments(share.law)
            if not len(own) or moments is None:
                continue
            means, places = found[share.observation.response], share.places[rows[own]]
            count = {"mean": 1, "normal": 2, "chances": means.chances.shape[2]}[moments[0]]
            values = self._calculator(share.law).over(points, places, count * len(own))
            if moments[0] == "chances":
                outcomes = self._outcomes(share)
                chances = values.reshape(len(own), count, -1).transpose(0, 2, 1)
                means.expected[own], means.chances[own] = chances @ outcomes, chances[:, :, np.argsort(outcomes)]
            elif moments[0] == "normal":
                centre, spread = np.split(values, 2)
                means.expected[own] = self._mean_of_normal(share, centre, spread, rows[own])
            else:
                means.expected[own] = self._raw(share, values, rows[own])
        return found

    def _mean_of_normal(self, share: Share, centre: Floats, spread: Floats, rows: Ints) -> Floats:
        nodes, weights = np.polynomial.hermite_e.hermegauss(HERMITE_NODES)
        total = np.zeros_like(centre)
        for node, weight in zip(nodes, weights / weights.sum(), strict=True):
            total += weight * self._raw(share, centre + node * spread, rows)
        return total
