"""What the fields in which every level bears on every other have in common."""

from abc import abstractmethod

import numpy as np

from bayeswf.core.arrays import Bools, Floats, Ints
from bayeswf.core.records import record
from bayeswf.models.statements.fields.field import Field, Sample


@record(eq=False)
class Joint:
    """`mean + scale * root @ z`. The root is draws by levels by levels and lower triangular; one may serve all."""

    mean: Floats
    root: Floats
    scale: Floats

    @property
    def depends(self) -> Bools:
        return np.tri(len(self.mean), dtype=bool)

    def values(self, z: Floats, draws: Ints) -> Floats:
        noise = self.root[0] @ z if len(self.root) == 1 else np.einsum("dij,jd->id", self.root[draws], z)
        return self.mean[:, draws] + self.scale[draws] * noise


class DenseField(Field):
    """The first argument is the SD by which it is scaled."""

    def _argument(self, sample: Sample, position: int) -> Floats:
        """By draw."""
        return np.broadcast_to(sample.compute([self.arguments[position]], self.trained[:1])[0][0], sample.size)

    def _given(self, sample: Sample, levels: Ints) -> tuple[Ints, Floats]:
        """The levels with a coordinate that the sample knows, these apart, and their values."""
        known = sample.known[self.name]
        places = known.find(self.levels)
        kept = (places >= 0) & ~np.isin(self.levels, levels)
        return self.levels[kept], known.take(places[kept])

    def conditional(self, sample: Sample, sites: Ints) -> Joint:
        """A training level alone, which is what leaving out a row or a group asks for, needs no factor of its own."""
        levels, known = self.levels_of(sites), sample.known[self.name]
        if len(levels) > 1 or known.dropped is not None or known.find(levels)[0] < 0:
            return self._joint(sample, levels)
        means, sds = sample.remembered((self.name, "each given the rest"), lambda: self._each_given_rest(sample))
        place = self.places(levels)
        return Joint(means[place], sds[place].T[:, :, None], self._argument(sample, 0))

    def _each_given_rest(self, sample: Sample) -> Floats:
        """The means and the unscaled SDs, each as coordinates by draws."""
        x = self._given(sample, self.levels[:0])[1]
        pull, diagonal = self._pulls(sample, x)
        return np.array(np.broadcast_arrays(x - pull / diagonal, diagonal**-0.5))

    @abstractmethod
    def _pulls(self, sample: Sample, x: Floats) -> tuple[Floats, Floats]:
        """The unscaled precision times x, and its diagonal."""

    @abstractmethod
    def _joint(self, sample: Sample, levels: Ints) -> Joint: ...
