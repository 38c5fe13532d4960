"""A fit's coordinates, carried to rows that it was not fitted to.

A fit is sampled on an instance that has the training rows alone. The *whole* instance has them first and all other
rows after them, and more coordinates if those bring levels or parameters of their own. A few rows are quicker on a
*small* instance of their own. Nothing says that a program means the same on each, so that is tested at two points.
"""

from collections.abc import Callable
from functools import cache, cached_property, lru_cache

import numpy as np

from bayeswf.compiler.entry import Entry
from bayeswf.core.arrays import Floats, Ints
from bayeswf.core.errors import InputError
from bayeswf.core.records import record
from bayeswf.models.stan.conditional import Conditional, are_proper, linked_sets
from bayeswf.models.stan.feed import Cells, Feed, Sheet
from bayeswf.models.stan.inputs import Kind
from bayeswf.models.stan.layout import ELEMENTWISE, Layout, positions
from bayeswf.models.stan.program import Output, Program
from bayeswf.models.stan.runtime import Instance, StanError, compiles
from bayeswf.models.stan.variants import FITTED, generating, with_fitted_summaries

PROBES = 2  # the points at which two instances must agree; they are random, so chance agreement is out of the question
PROBE_SPREADS = np.concatenate([np.ones(8), np.geomspace(1, 1e-3, 24), np.geomspace(1, 100, 64)])
SAME = 1e-9  # the relative difference that rounding may leave between two ways to one number
SAME_PRIOR = 0.05  # in its log; a quadrature errs by less, and a tie among all the levels moves it by far more
SMALL_SHARE = 0.5  # of the rows; with more, a small instance saves less than it costs to make
KEPT_VIEWS = 64


@record
class View:
    """An instance that has some rows. Its position is `position[source]`, of the whole instance's.

    `elements` is an output's variables by those rows, among the instance's generated values.
    """

    instance: Instance
    source: Ints
    elements: Ints
    is_whole: bool = False

    def generate(self, position: Floats, seed: int = 0) -> Floats:
        """Variables by rows by points, at this instance's own position."""
        return self.instance.generate(position, self.elements.ravel(), seed).reshape(*self.elements.shape, -1)


def agree(one: Floats, other: Floats) -> bool:
    return one.shape == other.shape and np.allclose(one, other, rtol=SAME, atol=SAME, equal_nan=True)


class Scope:
    """`rows` are the `fitted` ones and then the `others`."""

    def __init__(self, program: Program, feed: Feed, fitted: Ints, others: Ints) -> None:
        self.program, self.feed, self.fitted = program, feed, fitted
        self.rows = np.concatenate([fitted, others])
        self.narrow: Callable[[str], Instance] = cache(self._narrow)
        self.whole: Callable[[str], Instance] = cache(self._whole)
        self._at_probes: Callable[[Output], Floats] = cache(self._generate_at_probes)
        self._small: Callable[[Output, bytes], View | None] = lru_cache(KEPT_VIEWS)(self._small_view)

    @cached_property
    def fitted_sheet(self) -> Sheet:
        return self.feed.sheet(self.fitted)

    @cached_property
    def _whole_sheet(self) -> Sheet:
        return self.feed.sheet(self.rows) if len(self.rows) > len(self.fitted) else self.fitted_sheet

    def _narrow(self, text: str) -> Instance:
        return self.program.instance(text, self.fitted_sheet.data)

    def _whole(self, text: str) -> Instance:
        return self.narrow(text) if len(self.rows) == len(self.fitted) else self._after_fitted(text, self._whole_sheet)

    def _after_fitted(self, text: str, sheet: Sheet) -> Instance:
        """An instance whose first rows are the fitted ones, and whose summaries of the data are theirs."""
        count = next(iter(self.feed.of_kind(Kind.COUNT)), None)
        frozen = with_fitted_summaries(text, count) if count and self._has_summaries else text
        if not compiles(frozen):  # a summary of something that has no first rows
            frozen = text
        return self.program.instance(frozen, sheet.data | {FITTED: len(self.fitted)})

    @cached_property
    def _has_summaries(self) -> bool:
        return with_fitted_summaries(self.program.flow.text, "N").count(FITTED) > 1

    def _layout(self, instance: Instance, sheet: Sheet) -> Layout:
        return Layout(instance, self.program.flow.parameters, sheet.axes)

    @cached_property
    def fitted_layout(self) -> Layout:
        return self._layout(self.narrow(self.program.flow.text), self.fitted_sheet)

    @cached_property
    def bare(self) -> Instance:
        """It gives the parameters' values and nothing more."""
        return self.narrow(generating(self.program.flow, ()))

    def parameters(self, position: Floats) -> Floats:
        """`bare.names()` by points. Stan takes as long for each as for a gradient, so the plainest are done here."""
        blocks, declared, count = self.fitted_layout.blocks, self.program.flow.parameters, len(self.bare.names())
        is_plain = (each.kind in ELEMENTWISE and (each.is_positive or not each.bounds) for each in declared.values())
        if not (all(is_plain) and count == len(position) > 0):
            return self.bare.generate(position, np.arange(count))
        values = []
        for name, block in blocks.items():
            free = position[block.coordinates.ravel(order="F")]
            with np.errstate(over="ignore"):
                values.append(np.exp(free) if declared[name].is_positive else free)
        return np.vstack(values)

    @cached_property
    def layout(self) -> Layout:
        if len(self.rows) == len(self.fitted):
            return self.fitted_layout
        return self._layout(self.whole(self.program.prior_density), self._whole_sheet)

    @cached_property
    def sampled(self) -> Ints:
        """For each of the fit's coordinates, that of the whole instance."""
        return self.fitted_layout.within(self.layout)

    @cached_property
    def extras(self) -> Ints:
        """The whole instance's coordinates that the fit lacks."""
        return np.setdiff1d(np.arange(self.layout.size), self.sampled)

    def extended(self, position: Floats) -> Floats:
        """The fit's position as one of the whole instance, with zeros for the extras."""
        whole = np.zeros((self.layout.size, position.shape[1]))
        whole[self.sampled] = position
        return whole

    @cached_property
    def fitted_probes(self) -> Floats:
        """Random points at which the fit's density is defined."""
        instance, rng = self.narrow(self.program.flow.text), np.random.default_rng(0)
        for spreads in (PROBE_SPREADS[:PROBES], PROBE_SPREADS):
            noise = spreads * rng.uniform(-1, 1, (instance.size, len(spreads)))
            points = np.hstack([noise, np.abs(noise), -np.abs(noise)]) if len(spreads) > PROBES else noise
            sound = np.flatnonzero(np.isfinite(instance.log_density(points)))
            if len(sound) >= PROBES:
                return points[:, sound[:PROBES]]
        said = instance.complaint(points[:, 0]) or "the density is zero"
        remedy = "Check the inputs, and declare the bounds that each parameter needs."
        raise InputError(f"Stan rejects every point that was tried: {said}", self.program.place_of_first(said), remedy)

    @cached_property
    def probes(self) -> Floats:
        whole = self.extended(self.fitted_probes)
        whole[self.extras] = np.random.default_rng(1).uniform(-0.5, 0.5, (len(self.extras), PROBES))
        return whole

    def _view(self, instance: Instance, source: Ints, output: Output, count: int, at: Ints, is_whole: bool) -> View:
        """Of the rows `at` these places among the instance's `count`."""
        elements = [instance.elements(name) for name in output.variables]
        if len(elements[0]) != count:
            name = "log_lik" if output is self.program.log_lik else "y_rep"
            raise InputError(
                f"{name} has {len(elements[0]):,} elements, and must have one for each of the {count:,} rows.",
                self.program.source.place(self.program.generated[name].start),
                "Give one element to each row. For a model of a series, give the past as inputs: `before: lag(y, 1)`.",
            )
        return View(instance, source, np.array(elements)[:, at], is_whole)

    def whole_view(self, output: Output, rows: Ints) -> View:
        if ((at := positions(rows, self.rows)) < 0).any():
            raise IndexError("a row was asked for that the program has no data for")
        return self._view(self.whole(output.text), np.arange(self.layout.size), output, len(self.rows), at, True)

    def _generate_at_probes(self, output: Output) -> Floats:
        return self.whole_view(output, self.rows).generate(self.probes)

    def view(self, output: Output, rows: Ints) -> View:
        """The quickest that gives the output of these rows."""
        is_few = self.feed.fixed is None and 0 < len(rows) < SMALL_SHARE * len(self.rows)
        small = self._small(output, rows.astype(np.int64).tobytes()) if is_few else None
        return small or self.whole_view(output, rows)

    def _on_its_own(self, text: str, rows: Ints, cells: Cells | None = None) -> tuple[Instance, Ints] | None:
        """An instance of these rows and their levels alone, and its source, if the program takes so few."""
        sheet = self.feed.sheet(rows, cells, compact=True)
        try:
            instance = Instance(text, sheet.data)
        except StanError:
            return None
        source = self._layout(instance, sheet).within(self.layout)
        return None if (source < 0).any() else (instance, source)

    def _small_view(self, output: Output, key: bytes) -> View | None:
        """Replicates cannot be compared, so the arguments that they are drawn with, or the scores, answer for them."""
        rows, witness = np.frombuffer(key, dtype=np.int64), self.program.arguments or self.program.log_lik
        if output.is_random and not (witness and self._small(witness, key)):
            return None
        made = self._on_its_own(output.text, rows)
        if made is None or len(made[0].elements(output.variables[0])) != len(rows):
            return None
        view = self._view(*made, output, len(rows), np.arange(len(rows)), False)
        if output.is_random:
            return view
        expected = self._at_probes(output)[:, positions(rows, self.rows)]
        is_same = np.isfinite(expected).any() and agree(view.generate(self.probes[view.source]), expected)
        return view if is_same else None

    def copies(self, output: Output, row: int, cells: Cells) -> View:
        """Of many copies of one row, each with its own cells. The rows must not depend on their order."""
        rows = np.full(len(next(iter(cells.values()))), row)
        if not self.view(output, rows[:1]).is_whole and (made := self._on_its_own(output.text, rows, cells)):
            return self._view(*made, output, len(rows), np.arange(len(rows)), False)
        joined = {name: np.concatenate([values, cells[name]]) for name, values in self.feed.cells(self.fitted).items()}
        sheet = self.feed.sheet(np.concatenate([self.fitted, rows]), joined)
        instance, first = self._after_fitted(output.text, sheet), len(self.fitted)
        source = self._layout(instance, sheet).within(self.layout)
        return self._view(instance, source, output, first + len(rows), first + np.arange(len(rows)), False)

    def answering(self, output: Output, rows: Ints, value: float) -> View | None:
        """Of these rows as if the program's response had this value in each; None unless rows can stand alone."""
        if not len(rows) or self.view(output, rows[:1]).is_whole:
            return None
        cells, name = self.feed.cells(rows), self.program.responses[0]
        is_index = name in self.feed.of_kind(Kind.INDEX)
        cells[name] = np.full_like(cells[name], value - 1 if is_index else value)
        made = self._on_its_own(output.text, rows, cells)
        return self._view(*made, output, len(rows), np.arange(len(rows)), False) if made else None

    @cached_property
    def prior(self) -> Entry:
        """The log prior density of the whole instance's coordinates. Any thread may evaluate it."""
        return self.whole(self.program.prior_density).entry()

    @cached_property
    def _prior_slopes(self) -> Floats:
        return self.prior.evaluate(self.probes)[1]

    def prior_near(self, rows: Ints, coordinates: Ints) -> tuple[Entry, Ints]:
        """The quickest density that varies with these coordinates of these rows as the prior does, and its source."""
        is_few = self.feed.fixed is None and len(rows) < SMALL_SHARE * len(self.rows)
        if is_few and (made := self._on_its_own(self.program.prior_density, rows)):
            entry, source = made[0].entry(), made[1]
            at = positions(coordinates, source)
            if (at >= 0).all() and agree(entry.evaluate(self.probes[source])[1][at], self._prior_slopes[coordinates]):
                return entry, source
        return self.prior, np.arange(self.layout.size)

    def check_other_rows(self, output: Output) -> None:
        """Refuse rows that change what the fitted ones mean, since the fit's draws would not be draws for them."""
        if len(self.rows) > len(self.fitted) and not (self._keeps_the_fit(output) and self._keeps_the_prior):
            said = self.whole(output.text).complaint(self.probes[:, 0])
            raise InputError(
                f"The program rejects rows that it was not fitted to: {said}"
                if said
                else "The program's parameters change their meaning with its rows or levels, as after a QR "
                "decomposition or under a sum to zero, so a fit to some rows says nothing of others.",
                self.program.place_of_first(said),
                "Give new rows only the fitted levels, and transform the data in the model's inputs. Or keep to loo.",
            )

    def _keeps_the_fit(self, output: Output) -> bool:
        if (self.sampled < 0).any():
            return False
        count = len(self.fitted)
        alone = self._view(self.narrow(output.text), self.sampled, output, count, np.arange(count), False)
        among = self.whole_view(output, self.fitted)
        points = self.probes.T[:, :, None]  # one at a time, so that both draw from the start of one random stream
        return all(agree(alone.generate(point[self.sampled]), among.generate(point)) for point in points)

    @cached_property
    def _keeps_the_prior(self) -> bool:
        """Whether the fitted levels have their own prior again once the new ones are integrated out."""
        sheet, text = self.feed.sheet(self.fitted, using=self.rows), self.program.prior_density
        if all(len(labels) == len(self.fitted_sheet.axes[size]) for size, labels in sheet.axes.items()):
            return True
        instance = self.program.instance(text, sheet.data)
        source = self._layout(instance, sheet).within(self.layout)
        entry, points, new = instance.entry(), self.probes[source], np.flatnonzero(np.isin(source, self.extras))
        if not len(new) or not are_proper(entry, points[:, 0], new).all():
            return True
        law = Conditional(entry, points, new, linked_sets(entry, points[:, 0], new))
        gained = law.log_integral - self.narrow(text).log_density(self.fitted_probes)
        return not np.ptp(gained) > SAME_PRIOR

    def is_same_in_order(self, order: Ints) -> bool:
        """Whether the rows give the same density and scores in this other order, as they do not in a series."""
        found = []
        for rows in (self.rows, order):
            sheet = self.feed.sheet(rows)
            density = self.program.instance(self.program.whole_density, sheet.data)
            position = self.probes[self._layout(density, sheet).within(self.layout)]
            parts = [density.log_density(position)[None]]
            if output := self.program.log_lik:
                scores = self.program.instance(output.text, sheet.data)
                parts.append(scores.generate(position, scores.elements(output.variables[0])[np.argsort(rows)]))
            found.append(np.vstack(parts))
        return agree(*found)
