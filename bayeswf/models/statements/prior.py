"""A parameter's prior as graphs of the free coordinate that the sampler moves."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Self

from bayeswf.compiler.graph import Depends, Node, constant, leaf, log, sqrt, square
from bayeswf.core.records import record
from bayeswf.models.statements.densities.distribution import Dist
from bayeswf.models.statements.structure.structure import (
    Parameter,
)


@record
class Prior:
    """A parameter, as a function of its free coordinate z.

    On the real line it is `unbounded = shift + stretch * z`, where the prior has a rough `location` and `scale`. If the
    data's evidence about it is like a normal density with precision `information` and mean `pull / information`, then z
    is near N(0, 1) whatever its parents are. No information is the non-centred form, and much is the centred one.
    An effect that is nested in others has a tie to each: the pull falls by that much for each unit of their values.
    """

    name: str
    dist: Dist
    adaptive: bool  # whether the information and the pull count, as they do where the prior has unknown parents
    free: Node
    tuning: tuple[Node, Node]  # the information and the pull
    ties: Mapping[str, Node]  # by the name of the outer effect
    location: Node
    scale: Node
    shift: Node
    stretch: Node
    unbounded: Node
    value: Node
    log_density: Node  # of z
    log_prior: Node  # of the value, taken from its leaf

    @classmethod
    def of(cls, parameter: Parameter, dist: Dist, value_leaf: Node, outer: Mapping[str, Node] | None = None) -> Self:
        """`outer` has the values of the effects that it is nested in."""
        name = parameter.name
        levels = Depends.ROW if parameter.index else Depends.NOTHING
        free = leaf("free", name, levels | Depends.UNKNOWN)
        information, pull = leaf("information", name, levels), leaf("pull", name, levels)
        ties, net_pull = dict[str, Node](), pull
        for other, other_value in (outer or {}).items():
            ties[other] = leaf("tie", (name, other), levels)
            net_pull = net_pull - ties[other] * other_value
        location, scale = dist.standard()
        adaptive = not parameter.top_level and (location.unknown or scale.unknown)
        shift, stretch = location, scale
        if adaptive:
            shrinkage = 1 / (1 + information * square(scale))  # the prior's share of the precision
            shift, stretch = shrinkage * (location + square(scale) * net_pull), scale * sqrt(shrinkage)
        unbounded = shift + stretch * free
        value, log_density = dist.on_real_line(unbounded)
        return cls(
            name=name,
            dist=dist,
            adaptive=adaptive,
            free=free,
            tuning=(information, pull),
            ties=ties,
            location=location,
            scale=scale,
            shift=shift,
            stretch=stretch,
            unbounded=unbounded,
            value=value,
            log_density=log_density + log(stretch),
            log_prior=dist.logp(value_leaf),
        )

    def as_free(self) -> Self:
        """That of a parameter whose coordinates a later stage turns into its values, and gives their density."""
        zero, one, free = constant(0), constant(1), self.free
        plain = replace(self, adaptive=False, location=zero, scale=one, shift=zero, stretch=one)
        return replace(plain, unbounded=free, value=free, log_density=zero)

    @property
    def placement(self) -> list[Node]:
        return [self.shift, self.stretch, self.location, self.scale]
