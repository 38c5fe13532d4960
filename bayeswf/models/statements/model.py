"""A formula, statement or ODE model on a table. Nothing is compiled until a fit is asked for."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Self

import numpy as np

from bayeswf.core.arrays import Bools, Floats, Ints
from bayeswf.core.errors import InputError, Place, nearest
from bayeswf.core.protocols.fit import Encoding, Fit, ParameterInfo, Sampling
from bayeswf.core.protocols.model import ModelOffers
from bayeswf.core.records import record
from bayeswf.core.table import Table
from bayeswf.language.syntax import Expr, Name, Tilde, bare, statement_text
from bayeswf.models.statements.compiled import Compiled
from bayeswf.models.statements.density import StatementDensity
from bayeswf.models.statements.draws import StatementDraws
from bayeswf.models.statements.fake_responses import FLAG_KINDS, fake_columns
from bayeswf.models.statements.layout import Layout
from bayeswf.models.statements.posterior import FittedSample
from bayeswf.models.statements.prediction.inputs import lagged_responses
from bayeswf.models.statements.program import Program
from bayeswf.models.statements.recorded import RecordedFit
from bayeswf.models.statements.structure import explain, fields, true_values
from bayeswf.models.statements.structure.covariances import Covariance
from bayeswf.models.statements.structure.design import Design
from bayeswf.models.statements.structure.laws import widened
from bayeswf.models.statements.structure.names import Names
from bayeswf.models.statements.structure.priors import priors_among
from bayeswf.models.statements.structure.resolve import Source, resolve
from bayeswf.models.statements.structure.soundness import check_claim, check_scalar
from bayeswf.models.statements.structure.structure import Structure
from bayeswf.models.statements.values import Levels
from bayeswf.store.cache import digest


@record(eq=False)
class StatementModel:
    name: str
    source: Source
    names: Names
    compiled: Compiled
    table: Table
    sampling: Sampling

    @classmethod
    def of(cls, name: str, source: Source, table: Table, sampling: Sampling) -> Self:
        structure, names = resolve(source, table)
        return cls(name, source, names, Compiled(structure, table.time), table, sampling)

    def on(self, table: Table) -> Self:
        """The same model on another table, such as this one with rows appended."""
        return replace(self, table=table)

    def portable(self) -> Self:
        """Each part is made anew, to leave its cached properties behind. Every row goes, for lags and doses."""
        columns = {name: replace(self.table.column(name)) for name in (*self.columns, *self._ordering)}
        table = replace(self.table, columns=columns, faults={}, id=(), written={})
        compiled = Compiled(replace(self.structure), table.time)
        return replace(self, table=table, names=replace(self.names, table=table), compiled=compiled)

    def with_bins(self, responses: Iterable[str]) -> Self:
        """Score these responses, where the model is continuous, by the probability of the unit bin round each value."""
        wanted = set(responses) - self.discrete
        likelihoods = (
            replace(each, binned=each.response in wanted and each.law.has_cdf) for each in self.structure.likelihoods
        )
        return self._restructured(replace(self.structure, likelihoods=tuple(likelihoods))) if wanted else self

    def with_covariances(self, covariances: Mapping[str, Covariance]) -> Self:
        """With the content of the files that its statements name."""
        if not covariances:
            return self
        model = replace(self, source=replace(self.source, covariances=covariances))
        return model._restructured(replace(self.structure, covariances=covariances))

    def _restructured(self, structure: Structure) -> Self:
        return replace(self, compiled=Compiled(structure, self.table.time))

    @property
    def offers(self) -> ModelOffers:
        return ModelOffers(
            refits=self,
            censoring=self,
            point_masses=self,
            default_priors=self,
            prior_draws=self,
            fake_responses=self,
            rescaling=self,
            restoring=self,
            test_rows=True,
            normalised_prior=True,
            pointwise=True,
            cdfs=True,
            means=True,
            simulation=True,
            prior_density=True,
            effects=True,
            fresh_effects=True,
            new_rows=True,
            density=True,
        )

    @property
    def structure(self) -> Structure:
        return self.compiled.structure

    @property
    def program(self) -> Program:
        return self.compiled.program

    @cached_property
    def design(self) -> Design:
        return Design(self.structure, self.table)

    @property
    def place(self) -> Place:
        return self.source.place

    @cached_property
    def fingerprint(self) -> str:
        structure, table = self.structure, self.table
        return digest(
            (self.name, self.sampling, self.columns, table.time, table.series, structure.start, sorted(self.binned)),
            [(statement_text(line), isinstance(line, Tilde) and line.default) for line in structure.statements],
            [(state.name, state.initial, state.rate, state.doses) for state in structure.states.values()],
            [likelihood.censoring for likelihood in structure.likelihoods],
            table.dropped,
            *(part for each in structure.covariances.values() for part in (each.labels, each.matrix)),
            [(name, text) for name, text, _ in self.source.derived],
            *(part for name in (*self.columns, *self._ordering) for part in table.column(name).content),
        )

    @property
    def _ordering(self) -> list[str]:
        """The columns that put the rows in order of time."""
        return [name for name in (self.table.time, self.table.series) if name]

    @property
    def responses(self) -> tuple[str, ...]:
        return self.structure.responses

    @cached_property
    def columns(self) -> tuple[str, ...]:
        structure = self.structure
        columns = [*self.responses, *sorted(structure.overall.read), *structure.dose_columns]
        if structure.weights:
            columns.append(structure.weights)
        if structure.states or structure.overall.reach:
            columns += self._ordering
        return tuple(dict.fromkeys(columns))

    @property
    def outcome_columns(self) -> frozenset[str]:
        return self.structure.outcome_columns

    @property
    def discrete(self) -> frozenset[str]:
        return frozenset(each.response for each in self.structure.likelihoods if each.law.discrete or each.binned)

    @property
    def binned(self) -> frozenset[str]:
        return frozenset(each.response for each in self.structure.likelihoods if each.binned)

    @property
    def categories(self) -> Mapping[str, tuple[str, ...]]:
        return self.structure.categories

    @property
    def lags(self) -> int:
        return self.structure.overall.reach

    @property
    def lagged_responses(self) -> frozenset[str]:
        return lagged_responses(self.structure)

    @property
    def parameter_info(self) -> list[ParameterInfo]:
        found = []
        for name in self.in_written_order(self.structure.parameters):
            parameter = self.structure.parameters[name]
            index_columns = sorted(self.structure.facts(*parameter.index).read)
            found.append(
                ParameterInfo(
                    name,
                    tuple(index_columns),
                    parameter.top_level,
                    name in self.structure.fields,
                    parameter.law.discrete,
                    true_values=parameter.stands_for is not None,
                )
            )
        return found

    def in_written_order(self, names: Iterable[str]) -> list[str]:
        order = {name: position for position, name in enumerate(self.names.declared)}
        return sorted(names, key=order.__getitem__)

    def scalar(self, text: str, place: Place) -> Expr:
        expr = self.names.reported(text, place)
        check_scalar(self.design, expr, place)
        return expr

    def check_hypothesis(self, text: str, place: Place) -> None:
        check_claim(text, self.scalar(text, place), place)

    def statements(self, rows: Ints) -> tuple[str, ...]:
        return explain.statements(self._design(rows), self.names, rows)

    def default_priors(self, rows: Ints) -> dict[str, str]:
        return explain.default_priors(self._design(rows), self.names, rows)

    def observed(self, rows: Ints) -> dict[str, Floats]:
        return {name: self.design.numbers(name)[rows] for name in self.responses}

    def censored(self, rows: Ints) -> dict[str, Ints]:
        found = {}
        for likelihood in self.structure.likelihoods:
            if not likelihood.censoring:
                continue
            kinds = np.zeros(len(rows), dtype=np.int64)
            for kind, flag in zip(FLAG_KINDS, likelihood.flags, strict=True):
                if flag:
                    kinds += (kind * self._values(flag, rows)).astype(np.int64)
            found[likelihood.response] = kinds
        return found

    def at_point_mass(self, rows: Ints) -> dict[str, Bools]:
        found = {}
        for each in self.structure.likelihoods:
            if each.among[:1] == (each.response,):
                found[each.response] = np.ones(len(rows), dtype=bool)
            elif each.law.atoms and not each.binned:
                atoms = [self._values(atom, rows) for atom in each.law.atoms]
                found[each.response] = np.any(self._values(each.target, rows) == atoms, axis=0)
        return found

    def interval_ends(self, rows: Ints) -> dict[str, Floats]:
        likelihoods = self.structure.likelihoods
        return {each.response: self._values(each.interval_end, rows) for each in likelihoods if each.interval_end}

    def _values(self, expr: Expr, rows: Ints) -> Floats:
        design = self._design(rows) if self.structure.facts(expr).learnt else self.design
        return design.column(expr, rows)

    def encode(self, rows: Ints) -> Encoding:
        encoding = self.design.learn(rows)
        return replace(encoding, learnt={**encoding.learnt, **fields.learn(self.design)})

    def _design(self, rows: Ints, encoding: Encoding | None = None) -> Design:
        return self.design.encoded(encoding or self.encode(rows))

    def density_on(self, rows: Ints, encoding: Encoding | None = None) -> StatementDensity:
        return StatementDensity.untuned(Layout.of(self, self._design(rows, encoding), rows))

    @cached_property
    def _recorded_fits(self) -> dict[str, list[RecordedFit]]:
        return {}

    def _recorded(self, rows: Ints, encoding: Encoding) -> list[RecordedFit]:
        """One for each predictor that has a model of its own."""
        if not self.structure.unscored:
            return []
        if (key := digest(rows, repr(encoding))) not in self._recorded_fits:
            fits = []
            for each in self.structure.unscored:
                part = self._restructured(true_values.model_of(self.structure, each))
                fits.append(RecordedFit(part.density_on(rows[self.design.is_recorded(rows, each.target)], encoding)))
            self._recorded_fits[key] = fits
        return self._recorded_fits[key]

    def log_recorded(self, rows: Ints, encoding: Encoding) -> float:
        """The log marginal likelihood of those predictors' recorded values."""
        return sum(fit.log_evidence for fit in self._recorded(rows, encoding))

    def restore(self, fit: Fit) -> FittedSample:
        if fit.sources and not self.structure.covariances:
            covariances = {path: Covariance.of_text(text) for path, text in fit.sources.items()}
            return self.with_covariances(covariances).restore(fit)
        design, known = self.design.encoded(fit.encoding), dict[str, Levels]()
        seed, tolerance = int(fit.notes["seed"]), fit.notes["tolerance"]
        sample = FittedSample(
            self, design, fit.rows, fit.size, known, seed, tolerance, health=fit.health, sample_stats=fit.sample_stats
        )
        for name, rows in sample.sites().items():
            known[name] = sample.levels_at(name, rows, fit.draws_of(design.reported_names(name, rows)))
        return sample

    def prior(
        self,
        rows: Ints,
        size: int,
        rng: np.random.Generator,
        fixed: Mapping[str, float] | None = None,
        encoding: Encoding | None = None,
    ) -> StatementDraws:
        design, known = self._design(rows, encoding), dict[str, Levels]()
        sample = StatementDraws(self, design, rows, size, known, int(rng.integers(2**63)))
        fixed = fixed or {}
        wanted = {bare(key): value for key, value in fixed.items()}
        offered: list[str] = []
        informed: dict[str, StatementDraws] = {}
        for fit in self._recorded(rows, design.encoding):
            informed |= dict.fromkeys(fit.draws.known, fit.draws.select(rng.integers(fit.draws.size, size=size)))
        for name, firsts in sample.sites().items():
            if name in informed:
                values = sample.full(informed[name].value(name, firsts), firsts)
            else:
                values = sample.draw_prior(name, firsts, rng)
            labels = design.reported_names(name, firsts) if fixed else []
            for level, label in enumerate(labels):
                if bare(label) in wanted:
                    values[level] = wanted[bare(label)]
                elif bare(name) in wanted:
                    values[level] = wanted[bare(name)]
            known[name] = sample.levels_at(name, firsts, values)
            offered += [name, *labels]
        self._check_fixed_names(fixed, offered)
        return sample

    def _check_fixed_names(self, fixed: Iterable[str], offered: Sequence[str]) -> None:
        known = set(map(bare, offered))
        for key in fixed:
            if bare(key) not in known:
                cause = f"The model '{self.name}' has no parameter '{key}'."
                raise InputError(cause, self.place, nearest(key, offered))

    def with_responses(self, rows: Ints, values: Mapping[str, Floats]) -> Self:
        columns, likelihoods = fake_columns(self, self.design, rows, values)
        model = self.on(self.table.with_columns(columns))
        if any(likelihood.censoring for likelihood in likelihoods):
            return model._restructured(replace(self.structure, likelihoods=likelihoods))
        return model

    def widened(self, factor: float) -> Self:
        top_level = {_stem(name) for name, parameter in self.structure.parameters.items() if parameter.top_level}
        lines = list(self.source.statements)
        for position, is_prior in enumerate(priors_among(lines, self.table)):
            line = lines[position]
            if is_prior and isinstance(line, Tilde):
                head = line.targets[0]
                if isinstance(head, Name) and _stem(head.id) in top_level:
                    lines[position] = replace(line, law=widened(line.law, factor, line.place))
        source = replace(self.source, statements=tuple(lines))
        return self.of(self.name, source, self.table, self.sampling).with_bins(self.binned)


def _stem(name: str) -> str:
    """`cutpoint` for `cutpoint[2]`."""
    return name.partition("[")[0]
