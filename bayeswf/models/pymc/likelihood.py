"""A model's density, cut into a term for each row of the table, on the raw scale of the responses, and the rest."""

from collections.abc import Iterator, Sequence
from functools import cached_property

import numpy as np
import pytensor.tensor as pt
from pytensor.graph import Variable

from bayeswf.core.arrays import Bools, Floats, Ints
from bayeswf.core.records import record
from bayeswf.core.table import Table
from bayeswf.models.pymc import laws
from bayeswf.models.pymc.graph import Graph
from bayeswf.models.pymc.observations import Observation, numbered
from bayeswf.models.pymc.rows import raveled, taken
from bayeswf.store.cache import digest


@record(eq=False)
class Share:
    """The part of an observation that one law governs. `places` has each row's flat place in the law, or -1."""

    law: laws.Law
    observation: Observation
    places: Ints


class Likelihood:
    """An observed variable without an observation, such as an imputed predictor, is part of the rest."""

    def __init__(self, graph: Graph, table: Table, observations: Sequence[Observation]) -> None:
        self.graph, self.observations = graph, observations
        self.responses = tuple(dict.fromkeys(each.response for each in observations))
        self.table = numbered(table, self.responses)
        self.variables = list(dict.fromkeys(each.variable for each in observations))
        self.laws = [law for name in self.variables for law in laws.laws_of(graph, name)]
        self.shares = [share for law in self.laws for share in self._shares(law)]

    def _shares(self, law: laws.Law) -> Iterator[Share]:
        place_of = np.full(self.graph.observed[law.variable].size, -1)
        place_of[law.elements.ravel()] = np.arange(law.elements.size)
        for observation in self.observations:
            if observation.variable == law.variable:
                places = np.full(len(self.table), -1)
                places[observation.rows] = place_of[observation.elements]
                yield Share(law, observation, places)

    @cached_property
    def observed(self) -> Bools:
        """For each row, whether the model observes all its responses."""
        counts = sum((share.places >= 0 for share in self.shares), np.zeros(len(self.table), dtype=np.int64))
        return counts == len(self.responses)

    def places_of_terms(self, law: laws.Law, shape: tuple[int, ...]) -> list[Ints] | None:
        """For terms of this shape, each row's flat places among them. None if a term spans several rows."""
        places = [share.places for share in self.shares if share.law is law]
        if shape == law.elements.shape:
            return places
        if shape != law.elements.shape[:-1] or len(places) != law.elements.shape[-1]:
            return None
        vectors = np.array(places) // len(places)
        return [vectors[0]] if (vectors == vectors[0]).all() else None

    @cached_property
    def _by_row(self) -> list[tuple[Variable, Ints]] | None:
        """Vectors of terms, each with the rows' places in it."""
        found = []
        for law in self.laws:
            terms = laws.log_density(self.graph, law)
            if (places := self.places_of_terms(law, self.graph.shape(terms))) is None:
                return None
            found += [(raveled(terms), each) for each in places]
        return found

    @property
    def pointwise(self) -> bool:
        """Whether the likelihood has a term for each row, which one that is multivariate over rows lacks."""
        return bool(self._by_row)

    @cached_property
    def jacobian(self) -> Floats:
        total = np.zeros(len(self.table))
        for each in self.observations:
            if not each.scale.is_raw:
                rows = each.rows[~laws.point_masses(self.graph, each.variable)[each.elements]]
                total[rows] += each.scale.log_jacobian(self.table, rows)
        return total

    def check(self, rows: Ints) -> None:
        """Refuse a row whose response has no density on the model's scale."""
        for each in self.observations:
            dense = each.rows[~laws.point_masses(self.graph, each.variable)[each.elements]]
            if len(dense := dense[np.isin(dense, rows)]):
                each.curve.check(self.table, dense)

    @cached_property
    def log_lik(self) -> Variable:
        """A term for each row, the responses jointly, and 0 for one that is history only. Empty unless `pointwise`."""
        parts = []
        for terms, places in self._by_row or ():
            in_order = self.graph.shape(terms) == places.shape and np.array_equal(places, np.arange(len(places)))
            parts.append(terms if in_order else pt.switch(places >= 0, terms[places.clip(min=0)], 0))
        if parts and self.jacobian.any():
            parts.append(pt.constant(self.jacobian))
        return sum(parts[1:], parts[0]) if parts else pt.constant(np.zeros(0))

    @cached_property
    def other_factors(self) -> dict[str, Variable]:
        """All of the density but `log_lik`."""
        if self.pointwise:
            return {name: graph for name, graph in self.graph.factors.items() if name not in self.variables}
        return self.graph.factors | {"the Jacobian": pt.constant(np.array(self.jacobian.sum()))}

    def log_density(self, rows: Ints) -> Variable:
        """With these training rows."""
        parts = [pt.constant(np.array(self.jacobian[rows].sum() if self.pointwise else 0.0))]
        for terms, places in self._by_row or ():
            if len(elements := places[rows][places[rows] >= 0]):
                parts.append(taken(terms, pt.constant(elements)))
        return pt.add(*(part.sum() for part in (*parts, *self.other_factors.values())))

    @cached_property
    def key(self) -> str:
        return digest(self.graph.key, self.responses, self.jacobian, *(share.places for share in self.shares))
