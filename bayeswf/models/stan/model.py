"""A Stan program on a table: what it offers, and every check of it that needs no sampling."""

from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property, partial

import numpy as np

from bayeswf.core.arrays import Bools, Floats, Ints
from bayeswf.core.errors import InputError
from bayeswf.core.protocols.fit import Encoding, ParameterInfo
from bayeswf.core.protocols.model import ModelOffers
from bayeswf.core.protocols.needs import MEANS, POINTWISE, REFITS, SIMULATION, TEST_ROWS
from bayeswf.core.protocols.prediction import Excuse
from bayeswf.core.results import Finding
from bayeswf.inference.chains import Chains
from bayeswf.models.candidate import CommonGround, ModelEntry, Reading
from bayeswf.models.plain_model import PlainModel
from bayeswf.models.stan import audit, brms, syntax, variants
from bayeswf.models.stan.density import StanDensity, Traveller, learnt_feed
from bayeswf.models.stan.draws import Report, StanPosterior
from bayeswf.models.stan.effects import draw_extras
from bayeswf.models.stan.feed import Feed
from bayeswf.models.stan.inputs import Kind
from bayeswf.models.stan.keys import Setup, StanSpec, is_same_response
from bayeswf.models.stan.normaliser import PriorMass, prior_mass
from bayeswf.models.stan.outcome import Outcome, observed_values
from bayeswf.models.stan.points import Points, Shared
from bayeswf.models.stan.runtime import build_id
from bayeswf.models.stan.scope import Scope
from bayeswf.models.stan.variants import LOG_LIK, Y_REP
from bayeswf.store.cache import digest

_NO_LOG_LIK = Excuse(
    "has no log_lik in its generated quantities",
    "Add `vector[N] log_lik;`, with each row's log density, or choose bayes_factor or `validation: none`.",
)
_NO_Y_REP = Excuse("has no y_rep in its generated quantities", "Add `vector[N] y_rep;`, with a draw for each row.")
_NO_RESPONSE = Excuse("has no response with one value for each row", "Choose bayes_factor, or `validation: none`.")
_FIXED = Excuse("has fixed data, which cannot be split or added to", "Make its inputs from columns, or choose loo.")


class StanModel(PlainModel[StanSpec]):
    """Unless it `may_run`, no instance of the program is made, and it is taken at its word."""

    def __init__(
        self, entry: ModelEntry[StanSpec], reading: Reading, ground: CommonGround, setup: Setup, may_run: bool
    ) -> None:
        super().__init__(entry, reading, ground)
        self.workflow, self.setup, self.program = entry.workflow, setup, setup.program
        self._ground, self._may_run = ground, may_run
        self.feed = Feed(setup.inputs, ground.table, ground.rows, setup.scale.column if setup.scale else None)
        self.feed = replace(self.feed, fixed=setup.fixed)
        columns = {name: self.table.column(name) for name in self.responses}
        self.categories = {name: column.present for name, column in columns.items() if column.numbers is None}

    @property
    def files_key(self) -> str:
        """With what else decides the program's data and its summaries: the rows that count, and their order in time."""
        program = build_id(), self.program.source.lines, self.setup.fixed, self.reported
        return digest(*program, self._ground.rows, self.table.time_order, self.table.series_codes)

    def statements(self, rows: Ints) -> tuple[str, ...]:
        """The keys and the program, by which the gate shows what changed."""
        return (*(f"// {line}" for line in super().statements(rows)), *self.program.source.lines)

    def observed(self, rows: Ints) -> dict[str, Floats]:
        return {name: observed_values(self.table, name)[rows] for name in self.responses}

    @cached_property
    def reported(self) -> list[str]:
        expressions = [*self.workflow.hypotheses(self.name), *self.entry.spec.derived.values()]
        asked = {name for text in expressions for name in syntax.names_in(text)}
        counts = {size for name in self.program.responses for size in self.program.flow.data[name].dimensions[:1]}
        by_row = [name for name, each in self.program.flow.data.items() if counts.intersection(each.dimensions)]
        return self.program.reported(by_row, counts, asked)

    @cached_property
    def parameter_info(self) -> list[ParameterInfo]:
        flow, found = self.program.flow, []
        axes = self.feed.of_kind(Kind.COUNT, Kind.LEVELS)
        for name, declared in flow.parameters.items():
            own = [term for term in self.program.priors if any(name in flow.variate_names(law) for law in term.laws)]
            has_parents = any(flow.reads(term.statement) & flow.varying - {name} for term in own)
            is_standardised = bool(declared.dimensions) and any(term.laws[0].family == "std_normal" for term in own)
            is_pooled = has_parents or is_standardised or any(size in axes for size in declared.dimensions)
            found.append(ParameterInfo(name, declared.dimensions, top_level=not is_pooled))
        return found

    @cached_property
    def offers(self) -> ModelOffers:
        program, has_response, is_fixed = self.program, bool(self.setup.scale), self.setup.fixed is not None
        scores, simulates = has_response and bool(program.log_lik), has_response and bool(program.y_rep)
        unscored, unsimulated = (_NO_LOG_LIK, _NO_Y_REP) if has_response else (_NO_RESPONSE, _NO_RESPONSE)
        faults = self._prior_faults()
        excuses = {POINTWISE.gives: unscored, SIMULATION.gives: unsimulated, MEANS.gives: unsimulated}
        return ModelOffers(
            refits=None if is_fixed else self,
            point_masses=self,
            test_rows=not is_fixed,
            normalised_prior=not faults,
            prior_faults=faults,
            no_new_rows=_FIXED if is_fixed else unsimulated,
            excuses=excuses | {REFITS.gives: _FIXED, TEST_ROWS.gives: _FIXED},
            pointwise=scores,
            effects=scores,
            fresh_effects=scores,
            cdfs=scores and program.scores_by_family and self._is_as_given and self._outcome(self.scope).is_rising,
            means=simulates,
            simulation=simulates,
            new_rows=simulates and not is_fixed,
            density=True,
        )

    def _prior_faults(self) -> dict[str, str]:
        """They are looked for only if they matter, since that takes a variant of the program for each parameter."""
        if not (self._may_run and any(method.name == "bayes_factor" for method in self.workflow.validation)):
            return {}
        faults = self._prior_mass.faults | brms.default_priors(self.program.flow, self.scope.fitted_sheet.data)
        if self._log_mass_of_scores != 0:
            faults["the likelihood"] = "it is not one of Stan's own of the response, and may lack a constant"
        return faults

    @cached_property
    def scope(self) -> Scope:
        """That of the fit to all rows."""
        return self._scope_of(self._ground.rows, None)

    def _scope_of(self, rows: Ints, encoding: Encoding | None) -> Scope:
        feed = learnt_feed(self.feed, rows, encoding)
        if self.setup.scale and encoding is None:
            feed = replace(feed, learnt={**feed.learnt, **self.setup.scale.learn(self.table, rows)})
        return Scope(self.program, feed, rows, np.setdiff1d(self._ground.scored, rows))

    def _outcome(self, scope: Scope) -> Outcome:
        assert self.setup.scale
        return Outcome(scope, self.setup.scale.with_learnt(scope.feed.learnt), self.table)

    def shared(self, scope: Scope, position: Floats) -> Shared:
        return Shared(scope, self._outcome(scope) if self.setup.scale else None, position)

    def encode(self, rows: Ints) -> Encoding:
        return Encoding(self._checked_scope(rows, None).feed.learnt)

    def _checked_scope(self, rows: Ints, encoding: Encoding | None) -> Scope:
        is_whole = np.array_equal(rows, self._ground.rows)
        if is_whole and (encoding is None or encoding.learnt == self.scope.feed.learnt):
            return self.scope
        scope = self._scope_of(rows, encoding)
        if self._may_run and not is_whole:
            if (np.diff(scope.rows) < 0).any() and self._depends_on_order:
                raise InputError(
                    "The program depends on the order of its rows, so none can be left out but the last.",
                    self.program.source.file,
                    "Use lfo, on a file that is sorted by time, or give the past as inputs: `before: lag(y, 1)`.",
                )
            self._check_other_rows(scope)
        return scope

    def _check_other_rows(self, scope: Scope) -> None:
        if self.program.log_lik and len(scope.rows) > len(scope.fitted):
            scope.check_other_rows(self.program.log_lik)
            draw_extras(scope, scope.fitted_probes, np.random.default_rng(0))

    @cached_property
    def _depends_on_order(self) -> bool:
        scope = Scope(self.program, self.scope.feed, self._ground.rows, self._ground.rows[:0])
        return not scope.is_same_in_order(np.random.default_rng(0).permutation(scope.rows))

    @property
    def _is_series(self) -> bool:
        """Fixed data cannot be shuffled to find out."""
        if self.setup.fixed is None:
            return self._depends_on_order
        return brms.is_from_brms(self.program.flow) and self.program.flow.computes_with([brms.RESPONSE])

    @property
    def lagged_responses(self) -> frozenset[str]:
        """Through an input, or within the program, as by reading `y[n - 1]`."""
        as_input = any(column in self.responses for column, _, _ in self.feed.lags)
        within = self._may_run and self.program.flow.computes_with(self.program.responses) and self._is_series
        return frozenset(self.responses if as_input or within else ())

    def density_on(self, rows: Ints, encoding: Encoding | None = None) -> StanDensity:
        scope = self._checked_scope(rows, encoding)
        return StanDensity(scope, partial(self._posterior, scope))

    def portable(self) -> Traveller:
        return Traveller.of(self.name, self.program, self.feed, self.columns)

    def _posterior(self, scope: Scope, chains: Chains) -> StanPosterior:
        return StanPosterior(
            self,
            Points(self.shared(scope, chains.position), chains.position),
            Report(self, scope),
            Encoding(scope.feed.learnt),
            health=chains.health,
            sample_stats=chains.stats,
            density=StanDensity(scope),
            log_constant=partial(self._log_constant, scope),
        )

    def _log_constant(self, scope: Scope) -> float:
        """A prior whose integral is not known is left as it is, which serves all but a Bayes factor."""
        is_whole = scope is self.scope or scope.fitted_layout.size == self.scope.fitted_layout.size
        constant = -(self._prior_mass if is_whole else prior_mass(scope, self.setup.from_response)).log_value
        if self.setup.scale:
            constant += float(self._outcome(scope).log_jacobian(scope.fitted).sum())
        return constant + (audit.excess_of_scores(scope) if self._excess else 0)

    @cached_property
    def _prior_mass(self) -> PriorMass:
        return prior_mass(self.scope, self.setup.from_response)

    @cached_property
    def _excess(self) -> float:
        return audit.excess_of_scores(self.scope) if self.setup.scale and self.program.log_lik else 0.0

    @cached_property
    def _is_as_given(self) -> bool:
        """Whether the variable whose density the program takes holds the response, on the scale that was named."""
        if not self.setup.scale:
            return True
        outcome, rows = self._outcome(self.scope), self._ground.rows
        names = [name for name in self.program.responses if name in self.program.flow.observed]
        given = [np.ravel(np.array(self.scope.fitted_sheet.data[name], dtype=float)) for name in names]
        if len(given) == 1 and len(given[0]) == len(rows) and outcome.coding:
            return np.array_equal(outcome.raw(given[0], rows), observed_values(self.table, outcome.scale.column)[rows])
        return len(given) == 1 and is_same_response(outcome.scale.scored(self.table, rows), given[0])

    @cached_property
    def _log_mass_of_scores(self) -> float:
        """0 if the likelihood is known to be a density of the response, and NaN if that cannot be told."""
        if audit.is_standard(self.program) and self._is_as_given and not self._excess:
            return 0.0
        if not self._can_vary_response:
            return np.nan
        return audit.log_mass_of_scores(self.scope, self._outcome(self.scope).scale)

    @property
    def _can_vary_response(self) -> bool:
        can_vary = self.setup.scale and self.program.log_lik and self.setup.fixed is None
        return bool(can_vary) and not self._outcome(self.scope).coding and not self._depends_on_order

    def at_point_mass(self, rows: Ints) -> dict[str, Bools] | None:
        if self.program.is_discrete or audit.is_standard(self.program):
            return {}
        if not (self._may_run and self._can_vary_response):
            return None
        scale = self._outcome(self.scope).scale
        values = self.table.numbers(scale.column)[rows]
        atoms = audit.atoms_of_scores(self.scope, scale) if np.isin(values, (0, 1)).any() else set[float]()
        return None if atoms is None else {scale.column: np.isin(values, list(atoms))}

    def check(self) -> list[Finding]:
        """Refuse what is wrong with the program on these data, and warn of what cannot be vouched for."""
        scope, scale = self.scope, self.setup.scale
        scope.feed.check(self._ground.scored)
        if scale:
            scale.with_learnt(scope.feed.learnt).check(self.table, self._ground.scored, self.program.is_discrete)
        if self.setup.fixed is not None and not self._is_as_given:
            assert scale
            raise InputError(
                f"The program's fixed data do not hold {scale.text} for the {len(scope.fitted):,} scored rows.",
                self.entry.place("inputs"),
                "Export them from the same rows in the same order, and name their scale in `response`.",
            )
        if not self._may_run:
            message = "Its program was not run, so only `bayeswf run` can check its data and its log_lik."
            return [Finding(code="stan-not-run", severity="note", model=self.name, message=message)]
        self._check_generated()
        Report(self, scope).quantities.check()
        if not scale:
            return []
        self._check_other_rows(scope)
        if self.program.y_rep:
            scope.whole_view(self.program.y_rep, scope.fitted)
        return list(self._audit(scale.text))

    def _check_generated(self) -> None:
        program, scope = self.program, self.scope
        derived = [name for name in self.reported if name not in program.flow.parameters]
        scores = [[name] for name in (LOG_LIK, Y_REP) if name in program.generated]
        for variables in [*scores, derived]:
            text = variants.generating(program.flow, set(variables) & set(program.generated))
            program.check_generates(text, scope.narrow(text), scope.fitted_sheet.data, variables)

    def _audit(self, response: str) -> Iterator[Finding]:
        program, mass = self.program, self._log_mass_of_scores
        place = program.source.place(program.generated[LOG_LIK].start) if program.log_lik else self.place
        is_misnamed = audit.is_standard(program) and not self._is_as_given
        if mass != 0 and (np.isfinite(mass) or is_misnamed or self._excess):
            found = f", as it integrates to {np.exp(mass):.3g} over it" if np.isfinite(mass) else ""
            raise InputError(
                f"The program's likelihood is not a density of {response}{found}. Its scores would be shifted.",
                place,
                "If it is of a transformed column, name that, as in `response: log(y)` or `response: scale(y)`. "
                "Otherwise keep every constant, and let no predictor read its own row's response.",
            )
        if not (program.log_lik and self.workflow.validation):
            return
        if mass != 0:
            yield Finding(
                code="stan-own-density",
                severity="warning",
                model=self.name,
                message=f"The likelihood is hand-written, and could not be checked to integrate to 1 over {response}. "
                "Any constant that it leaves out shifts every score of this model.",
                advice="Check that it keeps every constant and Jacobian.",
            )
        looks_ahead = any(method.name not in ("lfo", "bayes_factor", "holdout") for method in self.workflow.validation)
        if looks_ahead and self._is_series:
            yield Finding(
                code="future-leaks",
                severity="warning",
                model=self.name,
                message="The program depends on the order of its rows, as a model of a series does, and is scored on "
                "rows that later ones have informed, so the future leaks into its score.",
                advice="To judge forecasts, use lfo, as in `validation: [{lfo: {min_history: 20}}]`.",
            )
