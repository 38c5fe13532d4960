"""The effects that belong to one unit of rows, laid out for integration: `protocol.Effects`."""

from collections.abc import Mapping
from functools import cached_property

import numpy as np

from bayeswf.compiler.graph import Node, depending, frontier
from bayeswf.core.arrays import Bools, Floats, Ints
from bayeswf.models.statements.fields.field import Conditional
from bayeswf.models.statements.structure.axis import Gather
from bayeswf.models.statements.values import Values
from bayeswf.stats.integrand import lay_out

_ZERO = np.zeros((1, 1))
_LOG_TAU = np.log(2 * np.pi)


class UnitEffects:
    """`own` holds a site for each level that is integrated out. Coordinates are non-centred, parents first."""

    def __init__(self, sample: Values, rows: Ints, own: Mapping[str, Ints]) -> None:
        self.sample, self.rows, self.own = sample, rows, own
        ends = np.cumsum([len(firsts) for firsts in own.values()])
        self.spans = {name: slice(end - len(own[name]), end) for name, end in zip(own, ends, strict=True)}

    @cached_property
    def names(self) -> list[str]:
        return [label for name, firsts in self.own.items() for label in self.sample.design.reported_names(name, firsts)]

    def _coordinates(self, sites: Ints) -> Ints:
        """Sites by parameters: the coordinate of the site's level, or -1."""
        design, columns = self.sample.design, []
        for name, firsts in self.own.items():
            index = design.structure.index_of(name)
            place = self.sample.levels_at(name, firsts, _ZERO).find(design.levels(index, sites))
            columns.append(np.where(place < 0, -1, self.spans[name].start + place))
        return np.column_stack(columns)

    @cached_property
    def _is_behind(self) -> Bools:
        """Prior terms by parameters. Such a term touches its own parameter and that one's ancestors only."""
        structure = self.sample.design.structure
        behind: dict[str, set[str]] = {}
        for name in self.own:
            parents = structure.facts(*structure.parameters[name].law.expressions()).unknowns
            behind[name] = {name}.union(*(behind[other] for other in parents if other in behind))
        by_name = [[other in behind[name] for other in self.own] for name in self.own]
        return np.repeat(by_name, [len(firsts) for firsts in self.own.values()], axis=0)

    def _touched(self, gather: Gather) -> Ints:
        """Terms by parameters: the coordinates that the rows, and then the priors, reach in this way."""
        design = self.sample.design
        levels = design.gather(np.concatenate([*self.own.values()]), Gather(view=gather.view))
        priors = np.where(self._is_behind, self._coordinates(levels), -1)
        return np.vstack([self._coordinates(design.gather(self.rows, gather)), priors])

    @cached_property
    def touches(self) -> Ints:
        structure = self.sample.design.structure
        lags, views = sorted({0, *structure.overall.lags}), sorted({0, *structure.views.values()})
        touched = [self._touched(Gather(lag, view)) for lag in lags for view in views]
        linked = {name: each.depends for name, each in self._conditionals.items() if len(self.own[name]) > 1}
        if len(touched) == 1 and not linked:
            return touched[0]
        # A row uses several levels of one parameter, which must then go in different columns.
        coordinates = np.arange(len(self._is_behind))
        moves = (np.hstack(touched) == coordinates[:, None, None]).any(axis=2)
        for name, depends in linked.items():
            span, own_terms = self.spans[name], len(self.rows) + coordinates[self.spans[name]]
            moves[span] = depends.T @ moves[span]
            moves[span, own_terms] = np.eye(len(depends), dtype=bool)
        return lay_out(moves)

    @cached_property
    def _conditionals(self) -> dict[str, Conditional]:
        """A field's own levels are integrated out given its other levels."""
        fields = self.sample.fields
        return {
            name: fields[name].conditional(self.sample, sites) for name, sites in self.own.items() if name in fields
        }

    def _of_field(self, name: str, z: Floats, draws: Ints, moved: Values) -> Floats:
        """`moved` has these draws, with the values that the earlier effects now have. A scale may be among those."""
        if self.own.keys().isdisjoint(
            self.sample.design.structure.facts(*moved.fields[name].parameter.law.args).unknowns
        ):
            return self._conditionals[name].values(z, draws)
        whole = moved.with_levels({name: self.sample.select(draws).known[name]})
        return moved.fields[name].conditional(whole, self.own[name]).values(z, np.arange(len(draws)))

    def _moves(self, leaf: Node) -> bool:
        if leaf.op == "output":
            return leaf.varies
        return leaf.tag[0] in self.own if leaf.op == "value" else leaf.op == "free"

    def _fixed(self, roots: list[Node], rows: Ints, given: Mapping[Node, Floats]) -> dict[Node, Floats]:
        """What the effects do not touch is worked out once, for all draws."""
        moving = depending(roots, self._moves)
        parts = frontier(roots, lambda node: node not in moving)
        return dict(zip(parts, self.sample.compute(parts, rows, given), strict=True))

    @cached_property
    def _rows_read(self) -> Ints:
        return self.rows

    def _log_lik(self, moved: Values, fixed: Mapping[Node, Floats]) -> Floats:
        return moved.compute([moved.model.program.log_lik], self.rows, fixed)[0]

    @cached_property
    def _prepared(self) -> tuple[dict[str, dict[Node, Floats]], dict[Node, Floats], Values]:
        program, sample, others = self.sample.model.program, self.sample, {}
        priors = {
            name: self._fixed([prior.value, prior.log_density], firsts, dict.fromkeys(prior.tuning, _ZERO))
            for name, firsts in self.own.items()
            for prior in [program.priors[name]]
            if name not in sample.fields
        }
        for name, firsts in self.own.items():
            index = sample.design.structure.index_of(name)
            used = sample.design.representatives(index, self._rows_read)
            shared = used[~np.isin(sample.design.levels(index, used), sample.design.levels(index, firsts))]
            others[name] = sample.levels_at(name, shared, sample.value(name, shared))
        return priors, self._fixed([program.log_lik], self.rows, {}), sample.with_levels(others)

    def terms(self, z: Floats, draws: Ints) -> Floats:
        priors, likelihood, base = self._prepared
        program, sample = base.model.program, base.select(draws)
        everything = len(draws) == base.size and np.array_equal(draws, np.arange(base.size))

        def picked(fixed: Mapping[Node, Floats]) -> dict[Node, Floats]:
            return {node: v if everything or v.shape[1] == 1 else v.take(draws, axis=1) for node, v in fixed.items()}

        terms = np.empty((len(self.rows) + len(z), len(draws)))
        for name, firsts in self.own.items():
            prior, span = program.priors[name], self.spans[name]
            if name in sample.fields:
                value, log_density = self._of_field(name, z[span], draws, sample), -(z[span] ** 2 + _LOG_TAU) / 2
            else:
                given = picked(priors[name]) | {prior.free: z[span]}
                value, log_density = sample.compute([prior.value, prior.log_density], firsts, given)
            terms[len(self.rows) :][span] = log_density
            sample = sample.with_levels({name: sample.levels_at(name, firsts, value).joined(sample.known[name])})
        terms[: len(self.rows)] = self._log_lik(sample, picked(likelihood))
        return terms
