"""What a fit is asked for, the form in which it is stored, and how it fails."""

from collections.abc import Mapping, Sequence
from dataclasses import field
from functools import cached_property

import numpy as np

from bayeswf.core.arrays import Floats, Ints
from bayeswf.core.records import record
from bayeswf.core.results import Health


@record
class Sampling:
    """Sampler settings; `draws` and `warmup` are for each chain. `remedies` bounds the further attempts.

    `method` is a key of `inference.samplers.SAMPLERS`, or None for the default. Each reads the settings that it knows.
    """

    chains: int = 4
    draws: int = 1000
    warmup: int = 400
    target_accept: float = 0.8
    remedies: int = 3
    method: str | None = None


@record
class Encoding:
    """What a fit learns from its training rows before sampling: centres, knots, default priors, reference levels."""

    learnt: Mapping[str, Sequence[float]] = field(default_factory=dict)
    references: Mapping[str, str] = field(default_factory=dict)


@record
class ParameterInfo:
    """A sampled parameter, named without its index, and the names of its axes.

    `top_level` is false where its prior has parameters of its own, or its levels share a scale, as in `sigma * z[g]`.
    Its levels are `linked` if each tells of its neighbours, as along a random walk. It is `summed_out` if it is
    discrete, and so has no coordinate. It holds `true_values` if each level is what one row's predictor really was.
    A saved run keeps none of those.
    """

    name: str
    index: tuple[str, ...]
    top_level: bool
    linked: bool = field(default=False, compare=False)
    summed_out: bool = field(default=False, compare=False)
    true_values: bool = field(default=False, compare=False)


@record(eq=False)
class Variable:
    """`values` is labels by draws, and a scalar has one row and no labels. A label on several axes reads `a,b`."""

    name: str
    labels: tuple[str, ...] | None
    values: Floats

    @property
    def names(self) -> list[str]:
        """The reported name of each row."""
        return [self.name] if self.labels is None else [f"{self.name}[{label}]" for label in self.labels]


@record(eq=False, kw_only=True)
class Fit:
    """A posterior as a run folder keeps it, for every adapter and method.

    It holds values on their own scale under their reported names, and no coordinate or position that an engine chose,
    so later engines can read it. `responses`, `discrete` and `parameter_info` describe a model whose code is not run
    again. `notes` and `sources` are the adapter's own: numbers, and texts such as a program.
    """

    variables: Sequence[Variable]
    health: Health
    sample_stats: Mapping[str, Floats]
    rows: Ints
    encoding: Encoding = field(default_factory=Encoding)
    responses: tuple[str, ...] = ()
    discrete: frozenset[str] = frozenset()
    parameter_info: tuple[ParameterInfo, ...] = ()
    notes: Mapping[str, float] = field(default_factory=dict)
    sources: Mapping[str, str] = field(default_factory=dict)

    @property
    def size(self) -> int:
        return self.health.chains * self.health.draws

    @cached_property
    def by_name(self) -> dict[str, Floats]:
        """Each scalar's draws."""
        found: dict[str, Floats] = {}
        for variable in self.variables:
            found.update(zip(variable.names, variable.values, strict=True))
        return found

    def draws_of(self, names: list[str]) -> Floats:
        """These scalars by draws. A whole variable is not copied. Raises KeyError for a name that is not here."""
        whole = self._whole.get(tuple(names))
        if whole is not None:
            return whole
        if len(set(names)) < len(names):  # labels with commas can join to one name, which only their order tells apart
            raise KeyError(next(name for name in names if names.count(name) > 1))
        return np.array([self.by_name[name] for name in names]).reshape(len(names), self.size)

    @cached_property
    def _whole(self) -> dict[tuple[str, ...], Floats]:
        return {tuple(variable.names): variable.values for variable in self.variables}


class FitError(Exception):
    """No draws could be had, as when the density is nowhere finite. The text says why."""
