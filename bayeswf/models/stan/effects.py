"""The coordinates that belong to a unit of rows alone, found by moving each and seeing which rows' scores follow."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np

from bayeswf.core.arrays import PANEL_CELLS, Floats, Ints, blocks
from bayeswf.core.errors import InputError, listing
from bayeswf.core.records import record
from bayeswf.models.stan.conditional import Conditional, are_proper, linked_sets
from bayeswf.models.stan.layout import positions
from bayeswf.models.stan.scope import Scope
from bayeswf.stats.integrand import Terms, lay_out

STEP = 0.1  # in a coordinate; any change to a score counts, however slight


def draw_extras(scope: Scope, position: Floats, rng: np.random.Generator) -> Floats:
    """The fit's position as one of the whole instance, with what it lacks drawn from the prior, given the rest."""
    whole, extras = scope.extended(position), scope.extras
    if not len(extras):
        return whole
    point = scope.probes[:, 0]
    flat, sets = extras[~are_proper(scope.prior, point, extras)], linked_sets(scope.prior, point, extras)
    step = max(1, PANEL_CELLS // max(len(whole), sum(len(each) ** 2 for each in sets)))
    for start in range(0, whole.shape[1], step):
        law = Conditional(scope.prior, whole[:, start : start + step], extras, sets)
        if len(flat) or not law.can_be_drawn:
            names = [scope.layout.label(at) for at in (flat if len(flat) else max(sets, key=len) + extras[0])[:6]]
            why = (
                "has no proper prior" if len(flat) else "is tied to many other new values by a prior that is not normal"
            )
            raise InputError(
                f"Rows that the fit has not seen need {listing(names)}, which cannot be drawn: it {why}.",
                scope.program.source.place(scope.program.flow.parameters[names[0].partition("[")[0]].start),
                "Give it a prior in which each level stands alone or is normal, or keep to the fitted levels.",
            )
        whole[extras, start : start + step] = law.draw(rng)
    return whole


@record(eq=False)
class StanEffects:
    """`Effects`, of a Stan program."""

    names: Sequence[str]
    touches: Ints
    terms: Terms


class Dependence:
    """Which rows each coordinate moves, at these points of the whole instance. One point may hide a dependence."""

    def __init__(self, scope: Scope, points: Floats) -> None:
        self._scope, self._point = scope, points[:, 0]
        by_point = [self._moved(point) for point in points.T]
        self._moves = [np.unique(np.concatenate(each)) for each in zip(*by_point, strict=True)]
        is_fitted = np.isin(np.arange(len(scope.feed.table)), scope.fitted)
        self.informing = [rows[is_fitted[rows]] for rows in self._moves]
        some = [at for at, rows in enumerate(self.informing) if len(rows) < len(scope.fitted) and len(self._moves[at])]
        local = np.array(some, dtype=np.int64)
        self._by_row: dict[int, list[int]] = {}
        self._local = local[are_proper(scope.prior, self._point, local)].tolist()
        for at in self._local:
            for row in self.informing[at][:1] if len(self.informing[at]) else self._moves[at]:
                self._by_row.setdefault(int(row), []).append(at)

    def _moved(self, point: Floats) -> list[Ints]:
        scope, found = self._scope, []
        assert scope.program.log_lik
        view = scope.whole_view(scope.program.log_lik, scope.rows)
        before = view.generate(point[:, None])[0]
        for block in blocks(len(point), max(len(point), len(scope.rows))):
            moved = np.repeat(point[:, None], block.stop - block.start, axis=1)
            moved[block] += STEP * np.eye(block.stop - block.start)
            after = view.generate(moved)[0]
            changed = (after != before) & ~(np.isnan(after) & np.isnan(before))
            found += [scope.rows[column] for column in changed.T]
        return found

    @cached_property
    def _unfitted_set_of(self) -> dict[int, frozenset[int]]:
        """For each coordinate that no fitted row uses, the others of that kind to which the prior ties it."""
        unfitted = np.flatnonzero([not len(rows) and len(self._moves[at]) for at, rows in enumerate(self.informing)])
        sets = (frozenset(unfitted[each].tolist()) for each in linked_sets(self._scope.prior, self._point, unfitted))
        return {at: each for each in sets for at in each}

    def level_rows(self) -> list[Ints]:
        """The fitted rows of each level, once for all its effects."""
        return list({self.informing[at].tobytes(): self.informing[at] for at in self._local}.values())

    def may_own(self, row: int) -> bool:
        return row in self._by_row

    def own(self, rows: Ints) -> Ints:
        """The coordinates that some of `rows` use, and no fitted row outside them.

        One that is tied to those of other unseen rows, as in a random walk, keeps its draws: integrating it out would
        hide from those rows what this unit's response says of them.
        """
        candidates = {at for row in rows.tolist() for at in self._by_row.get(row, ())}
        found = {at for at in candidates if np.isin(self.informing[at], rows).all()}
        return np.array(sorted(at for at in found if self._unfitted_set_of.get(at, found) <= found), dtype=np.int64)

    def conditional(self, rows: Ints, own: Ints, position: Floats) -> Conditional:
        prior, source = self._scope.prior_near(rows, own)
        at = positions(own, source)
        return Conditional(prior, position[source], at, linked_sets(prior, self._point[source], at))

    def effects(self, rows: Ints, position: Floats, log_jacobian: Floats) -> StanEffects | None:
        """For draws at this position of the whole instance, and with each row's Jacobian of the response."""
        scope, own = self._scope, self.own(rows)
        if not len(own):
            return None
        assert scope.program.log_lik
        law, view = self.conditional(rows, own, position), scope.view(scope.program.log_lik, rows)
        if (positions(own, view.source) < 0).any():
            view = scope.whole_view(scope.program.log_lik, rows)
        drawn, at = position[view.source], positions(own, view.source)
        moves = np.array([np.isin(rows, self._moves[coordinate]) for coordinate in own])
        for each in law.sets:  # standardising mixes the coordinates of a set
            moves[each] = moves[each].any(axis=0)

        def terms(z: Floats, draws: Ints) -> Floats:
            moved = drawn[:, draws]
            moved[at] = law.place(z, draws)
            scores = view.generate(moved)[0] + log_jacobian[:, None]
            priors = law.log_terms(z, draws)
            return np.vstack([np.where(np.isneginf(priors).any(axis=0) & np.isnan(scores), -np.inf, scores), priors])

        names = [scope.layout.label(coordinate) for coordinate in own]
        return StanEffects(names, lay_out(np.hstack([moves, law.term_moves])), terms)
