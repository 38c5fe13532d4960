"""A formula, statement or ODE model on a table: `protocol.Model`. Nothing is compiled until a fit is asked for."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from bayeswf.core.arrays import Floats, Ints
from bayeswf.core.errors import InputError, Place, nearest
from bayeswf.core.protocols.censoring import INTERVAL, LEFT, RIGHT, censored_range
from bayeswf.core.protocols.fit import Encoding, Fit, ParameterInfo, Sampling
from bayeswf.core.protocols.model import ModelOffers
from bayeswf.core.table import Column, Table
from bayeswf.language.syntax import Expr, Name, Tilde, bare, statement_text
from bayeswf.models.statements.compiled import Compiled
from bayeswf.models.statements.density import StatementDensity
from bayeswf.models.statements.draws import Sample
from bayeswf.models.statements.kernel import Kernel
from bayeswf.models.statements.layout import Layout
from bayeswf.models.statements.posterior import FittedSample
from bayeswf.models.statements.program import Program
from bayeswf.models.statements.structure import explain
from bayeswf.models.statements.structure.design import Design
from bayeswf.models.statements.structure.laws import widened
from bayeswf.models.statements.structure.names import Names
from bayeswf.models.statements.structure.resolve import Source, priors_among, resolve
from bayeswf.models.statements.structure.soundness import check_claim, check_scalar
from bayeswf.models.statements.structure.structure import Likelihood, Structure
from bayeswf.models.statements.structure.trials import failure_columns
from bayeswf.models.statements.values import Levels
from bayeswf.store.cache import digest


@dataclass(frozen=True, eq=False)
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

    def with_bins(self, responses: Iterable[str]) -> Self:
        """Score these responses, where the model is continuous, by the probability of the unit bin round each value."""
        wanted = set(responses) - self.discrete
        likelihoods = (replace(each, binned=each.response in wanted) for each in self.structure.likelihoods)
        return self._restructured(replace(self.structure, likelihoods=tuple(likelihoods))) if wanted else self

    def _restructured(self, structure: Structure) -> Self:
        return replace(self, compiled=Compiled(structure, self.table.time))

    @property
    def offers(self) -> ModelOffers:
        return ModelOffers(
            refits=self,
            censoring=self,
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

    @property
    def kernel(self) -> Kernel:
        return self.compiled.kernel

    @cached_property
    def design(self) -> Design:
        return Design(self.structure, self.table)

    @property
    def place(self) -> Place:
        return self.source.place

    @cached_property
    def fingerprint(self) -> str:
        structure, table = self.structure, self.table
        columns = [table.column(name) for name in (*self.columns, *filter(None, [table.time, table.series]))]
        return digest(
            (self.name, self.sampling, self.columns, table.time, table.series, structure.start, sorted(self.binned)),
            [(statement_text(line), isinstance(line, Tilde) and line.default) for line in structure.statements],
            [(s.name, s.initial, s.rate, s.doses) for s in structure.states.values()],
            [each.censoring for each in structure.likelihoods],
            table.dropped,
            [text for *text, _ in self.source.derived],
            *(part for column in columns for part in column.content),
        )

    @property
    def responses(self) -> tuple[str, ...]:
        return self.structure.responses

    @cached_property
    def columns(self) -> tuple[str, ...]:
        structure = self.structure
        ordering = [self.table.time, self.table.series] if structure.states or structure.overall.reach else []
        others = [*sorted(structure.overall.read), *structure.dose_columns, *filter(None, ordering)]
        return tuple(dict.fromkeys([*self.responses, *others]))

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
    def parameter_info(self) -> list[ParameterInfo]:
        structure = self.structure
        parameters = (structure.parameters[name] for name in self.in_written_order(structure.parameters))
        return [ParameterInfo(p.name, tuple(sorted(structure.facts(*p.index).read)), p.top_level) for p in parameters]

    def in_written_order(self, names: Iterable[str]) -> list[str]:
        order = {name: position for position, name in enumerate(self.names.declared)}
        return sorted(names, key=order.__getitem__)

    def scalar(self, text: str, place: Place) -> Expr:
        expr = self.names.reported(text, place)
        check_scalar(self.design, expr, place)
        return expr

    def hypothesis(self, text: str, place: Place) -> None:
        check_claim(text, self.scalar(text, place), place)

    def statements(self, rows: Ints) -> tuple[str, ...]:
        return explain.statements(self._design(rows), self.names, rows)

    def default_priors(self, rows: Ints) -> dict[str, str]:
        return explain.default_priors(self._design(rows), self.names, rows)

    def observed(self, rows: Ints) -> dict[str, Floats]:
        return {name: self.design.numbers(name)[rows] for name in self.responses}

    def censored(self, rows: Ints) -> dict[str, Ints]:
        found = {}
        for each in self.structure.likelihoods:
            if each.censoring:
                right, left, interval = (self._values(flag, rows) if flag else 0 for flag in each.flags)
                found[each.response] = np.asarray(RIGHT * right + LEFT * left + INTERVAL * interval).astype(np.int64)
        return found

    def interval_ends(self, rows: Ints) -> dict[str, Floats]:
        likelihoods = self.structure.likelihoods
        return {each.response: self._values(each.interval_end, rows) for each in likelihoods if each.interval_end}

    def _values(self, expr: Expr, rows: Ints) -> Floats:
        return (self._design(rows) if self.structure.facts(expr).learnt else self.design).column(expr, rows)

    def encode(self, rows: Ints) -> Encoding:
        return self.design.learn(rows)

    def _design(self, rows: Ints, encoding: Encoding | None = None) -> Design:
        return self.design.encoded(encoding or self.encode(rows))

    def _levels(self, design: Design, rows: Ints) -> dict[str, Ints]:
        by_index = {each.index: None for each in self.structure.parameters.values()}
        firsts = {index: design.representatives(index, rows) for index in by_index}
        return {name: firsts[each.index] for name, each in self.structure.parameters.items()}

    def density_on(self, rows: Ints, encoding: Encoding | None = None) -> StatementDensity:
        design = self._design(rows, encoding)
        return StatementDensity.untuned(Layout(self, design, rows, self._levels(design, rows)))

    def restore(self, fit: Fit) -> FittedSample:
        design, known = self.design.encoded(fit.encoding), dict[str, Levels]()
        seed, tolerance = int(fit.notes["seed"]), fit.notes["tolerance"]
        sample = FittedSample(
            self, design, fit.rows, fit.size, known, seed, tolerance, health=fit.health, sample_stats=fit.sample_stats
        )
        for name, rows in self._levels(design, fit.rows).items():
            known[name] = sample.levels_at(name, rows, fit.draws_of(design.reported_names(name, rows)))
        return sample

    def prior(
        self,
        rows: Ints,
        size: int,
        rng: np.random.Generator,
        fixed: Mapping[str, float] | None = None,
        encoding: Encoding | None = None,
    ) -> Sample:
        design, known = self._design(rows, encoding), dict[str, Levels]()
        sample = Sample(self, design, rows, size, known, int(rng.integers(2**63)))
        wanted, offered = {bare(key): value for key, value in (fixed or {}).items()}, list[str]()
        for name, firsts in self._levels(design, rows).items():
            values = sample.draw_prior(name, firsts, rng)
            labels = design.reported_names(name, firsts) if wanted else []
            for level, label in enumerate(labels):
                values[level] = wanted.get(bare(label), wanted.get(bare(name), values[level]))
            known[name], offered = sample.levels_at(name, firsts, values), [*offered, name, *labels]
        if unknown := [key for key in fixed or () if bare(key) not in set(map(bare, offered))]:
            cause = f"The model '{self.name}' has no parameter '{unknown[0]}'."
            raise InputError(cause, self.place, nearest(unknown[0], offered))
        return sample

    def with_responses(self, rows: Ints, values: Mapping[str, Floats]) -> Self:
        columns, likelihoods, censored = dict[str, Column](), [], self.censored(rows)
        for each in self.structure.likelihoods:
            numbers = self.design.numbers(name := each.response).copy()
            fake = values.get(name, numbers[rows])
            if name in censored:
                kinds = np.zeros(len(numbers), dtype=np.int64)
                low, high = censored_range(self, rows, name)
                kinds[rows] = np.where((low <= fake) & (fake <= high), censored[name], 0)
                fake = np.where(kinds[rows], numbers[rows], fake)
                each, flags = _censored_as(each, kinds)
                columns |= flags
            for failed in failure_columns(each)[:1]:  # the trials stay as they were
                failures = self.design.numbers(failed).copy()
                failures[rows] += numbers[rows] - fake
                columns[failed] = Column(failures)
            numbers[rows] = fake
            columns[name] = self._response_column(name, numbers)
            likelihoods.append(each)
        model = self.on(self.table.with_columns(columns))
        return model._restructured(replace(self.structure, likelihoods=tuple(likelihoods))) if censored else model

    def _response_column(self, name: str, numbers: Floats) -> Column:
        if name not in self.categories:
            return Column(numbers)
        labels = np.array([*self.categories[name], ""])
        return Column(text=labels[np.nan_to_num(numbers, nan=-1).astype(np.int64)], levels=self.categories[name])

    def widened(self, factor: float) -> Self:
        lines, top = (
            self.source.statements,
            {n.partition("[")[0] for n, p in self.structure.parameters.items() if p.top_level},
        )

        def widen(line: Tilde, is_prior: bool) -> Tilde:
            head = line.targets[0]
            chosen = is_prior and isinstance(head, Name) and head.id.partition("[")[0] in top
            return replace(line, law=widened(line.law, factor, line.place)) if chosen else line

        pairs = zip(lines, priors_among(lines, self.table), strict=True)
        source = replace(self.source, statements=tuple(widen(x, p) if isinstance(x, Tilde) else x for x, p in pairs))
        return self.of(self.name, source, self.table, self.sampling).with_bins(self.binned)


def _censored_as(likelihood: Likelihood, kinds: Ints) -> tuple[Likelihood, dict[str, Column]]:
    """The likelihood with flags that read new columns, and those columns."""
    flags = {kind: Name(f"{likelihood.response} (censored {kind})") for kind in (RIGHT, LEFT, INTERVAL)}
    changed = replace(
        likelihood,
        censored=likelihood.censored and flags[RIGHT],
        left_censored=likelihood.left_censored and flags[LEFT],
        interval_censored=likelihood.interval_censored and flags[INTERVAL],
    )
    return changed, {flag.id: Column((kinds == kind).astype(float)) for kind, flag in flags.items()}
