"""Draws of a program's coordinates, and all that it can generate from them for any row of their table."""

import threading
from dataclasses import field, replace
from functools import cached_property, partial

import numpy as np

from bayeswf.core.arrays import PANEL_CELLS, Floats, Ints
from bayeswf.core.records import record
from bayeswf.models.stan.effects import Dependence, StanEffects, draw_extras
from bayeswf.models.stan.layout import positions
from bayeswf.models.stan.outcome import Outcome
from bayeswf.models.stan.program import Output
from bayeswf.models.stan.replicates import Replicates, Simulated, in_turn, seed_from
from bayeswf.models.stan.scope import Scope

KEPT_STRETCHES = 3  # one for each of two threads, and the next


class Shared:
    """What all the selections of one fit's draws have in common. It is found once, by whichever thread first asks."""

    def __init__(self, scope: Scope, outcome: Outcome | None, position: Floats) -> None:
        self.scope, self.outcome, self._ends = scope, outcome, position[:, [0, -1]]
        self._dependence: Dependence | None = None
        self._lock = threading.Lock()

    @property
    def dependence(self) -> Dependence:
        with self._lock:
            if self._dependence is None:
                self._dependence = Dependence(self.scope, draw_extras(self.scope, self._ends, np.random.default_rng(0)))
            return self._dependence


@record(eq=False)
class Points:
    """`position` is in the fit's coordinates. What other rows need besides is drawn from `seed`, unless `given`."""

    shared: Shared
    position: Floats
    seed: int = 0
    given: Floats | None = None
    _stretches: dict[tuple[Output, int], Floats] = field(default_factory=dict, init=False)
    _lock: threading.RLock = field(default_factory=threading.RLock, init=False)

    @property
    def scope(self) -> Scope:
        return self.shared.scope

    @property
    def outcome(self) -> Outcome:
        assert self.shared.outcome
        return self.shared.outcome

    @property
    def size(self) -> int:
        return self.position.shape[1]

    @cached_property
    def whole(self) -> Floats:
        """The position in the whole instance."""
        if self.given is not None:
            return self.given
        if len(self.scope.rows) == len(self.scope.fitted):
            return self.position
        return draw_extras(self.scope, self.position, np.random.default_rng(self.seed))

    def select(self, draws: Ints) -> "Points":
        has_extras = len(self.scope.rows) > len(self.scope.fitted) and len(self.scope.extras)
        return replace(self, position=self.position[:, draws], given=self.whole[:, draws] if has_extras else None)

    def generate(self, rows: Ints, output: Output, seed: int = 0) -> Floats:
        """The output's variables by rows by draws."""
        rows = np.asarray(rows, dtype=np.int64)
        view = self.scope.view(output, rows)
        if view.is_whole and not output.is_random and len(rows):
            return self._from_stretches(output, positions(rows, self.scope.rows))
        return view.generate(self.whole if view.is_whole else self.whole[view.source], seed)

    def _from_stretches(self, output: Output, at: Ints) -> Floats:
        """The whole instance works out every row whichever are wanted, so neighbours are kept for the next call."""
        length, found = max(1, PANEL_CELLS // self.size), np.empty((len(output.variables), len(at), self.size))
        for stretch in np.unique(at // length).tolist():
            with self._lock:
                if (output, stretch) not in self._stretches:
                    if len(self._stretches) >= KEPT_STRETCHES:
                        del self._stretches[next(iter(self._stretches))]
                    view = self.scope.whole_view(output, self.scope.rows[stretch * length : (stretch + 1) * length])
                    self._stretches[output, stretch] = view.generate(self.whole)
                found[:, at // length == stretch] = self._stretches[output, stretch][
                    :, at[at // length == stretch] % length
                ]
        return found

    def log_lik(self, rows: Ints) -> Floats:
        assert self.scope.program.log_lik
        scores = self.generate(rows, self.scope.program.log_lik)[0]
        return scores + self._log_jacobian(rows)[:, None]

    def _log_jacobian(self, rows: Ints) -> Floats:
        return self.outcome.log_jacobian(np.asarray(rows, dtype=np.int64))

    def replicates(self, rows: Ints) -> Replicates:
        return Replicates(self.outcome, rows, partial(self.generate, rows), partial(self.chances, rows))

    def chances(self, rows: Ints) -> Floats | None:
        """Rows by draws by categories: log_lik gives each one's chance, if it is made the response of every row."""
        outcome, scores = self.outcome, self.scope.program.log_lik
        if not (scores and outcome.form.outcomes and len(self.scope.program.responses) == 1):
            return None
        codes, meanings = outcome.coding or (np.array(outcome.form.outcomes),) * 2
        views = [self.scope.answering(scores, rows, code) for code in codes[np.argsort(meanings)]]
        found = [np.exp(view.generate(self.whole[view.source])[0]) for view in views if view]
        if len(found) != len(outcome.form.outcomes) or not np.allclose(np.sum(found, axis=0), 1):
            return None
        return np.stack(found, axis=2)

    def simulate(self, rows: Ints, rng: np.random.Generator, feedback: bool = True) -> dict[str, Floats]:
        if not (feedback and self.scope.feed.lags):
            return {self.outcome.scale.column: self.replicates(rows).drawn(rng)}
        simulated: Simulated = {}
        for part in in_turn(self.outcome, self.whole, rows, simulated, self.replicates):
            simulated.update(zip(part.rows.tolist(), part.drawn(rng), strict=True))
        return {self.outcome.scale.column: np.array([simulated[row] for row in rows.tolist()])}

    def expectation(self, rows: Ints) -> dict[str, Floats]:
        return {self.outcome.scale.column: self.replicates(rows).means(np.random.default_rng(self.seed)).expected}

    @np.errstate(all="ignore")
    def log_cdf(self, rows: Ints) -> dict[str, tuple[Floats, Floats]]:
        program, scale = self.scope.program, self.outcome.scale
        assert program.family and program.arguments
        arguments, scored = self.generate(rows, program.arguments), scale.scored(self.scope.feed.table, rows)[:, None]
        through = program.family.log_cdf(scored, *arguments)
        return {
            scale.column: (program.family.log_cdf(scored - 1, *arguments) if program.is_discrete else through, through)
        }

    def own_effects(self, rows: Ints) -> dict[int, tuple[str, ...]]:
        dependence = self.shared.dependence
        own = {row: dependence.own(np.array([row])) for row in rows.tolist() if dependence.may_own(row)}
        return {row: tuple(map(self.scope.layout.label, found)) for row, found in own.items() if len(found)}

    def level_rows(self) -> list[Ints]:
        return self.shared.dependence.level_rows()

    def effects(self, rows: Ints) -> StanEffects | None:
        return self.shared.dependence.effects(rows, self.whole, self._log_jacobian(rows))

    def forgetting(self, rows: Ints) -> "Points":
        """With the effects of these rows drawn afresh."""
        dependence, whole = self.shared.dependence, self.whole.copy()
        if len(own := dependence.own(rows)):
            rng = np.random.default_rng([seed_from(np.random.default_rng(self.seed)), *own.tolist()])
            law = dependence.conditional(rows, own, whole)
            whole[own] = law.draw(rng) if law.can_be_drawn else np.nan
        return replace(self, position=whole[self.scope.sampled], given=whole)
