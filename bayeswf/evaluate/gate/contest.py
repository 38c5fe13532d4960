"""One model of a run held against one of the baseline, on the units that the two runs share and on the new ones."""

import math
from collections.abc import Iterable, Iterator

import numpy as np

from bayeswf.core.errors import listing
from bayeswf.core.records import record
from bayeswf.core.results import Finding, GateOutcome, Results, Score, Validation
from bayeswf.evaluate.gate import changes, new_groups, new_rows
from bayeswf.evaluate.gate.limits import GateLimits, GateRule
from bayeswf.evaluate.gate.loss import NOISE_ERRORS, Loss, by_unit
from bayeswf.evaluate.gate.unpaired import LossRange, changed_share
from bayeswf.evaluate.pairing import Pairing, unit_labels
from bayeswf.evaluate.ranking import total

WORST_UNITS = 3  # that a failure names
LEAST_SHOWN_LOSS = 0.05  # a smaller one would be printed as 0.0
FAR_SDS = 4  # more rows of the same kind move a posterior mean by about one of its earlier SDs, or less

# A gain of 0.5 a row cuts a normal residual's SD by 40%: one change explains 63% of what the model had left. A count or
# a label cannot score above 0, so there half of the way to 0 counts too. benchmarks/gate.py measures the error rates.
LARGE_GAIN_A_ROW, LARGE_SHARE, LEAST_LARGE_GAIN = 0.5, 0.5, 10


@record
class Contest:
    """Two runs whose units under one method have been paired."""

    old: Results
    new: Results
    method: str
    pairing: Pairing
    limits: GateLimits

    @property
    def before(self) -> Validation:
        return self.old.validation[self.method]

    @property
    def after(self) -> Validation:
        return self.new.validation[self.method]

    @property
    def _same_data(self) -> bool:
        columns = self.pairing.columns
        return self.pairing.complete and self.new.data is not None and not columns.changed and not columns.unknown

    def had_score(self, name: str) -> bool:
        return name in self.old.models and name in self.before.models and math.isfinite(total(self.before.models[name]))

    def has_score(self, name: str) -> bool:
        return name in self.after.models and math.isfinite(total(self.after.models[name]))

    def with_namesake(self, reference: str, name: str) -> Iterator[GateOutcome | Finding]:
        if not self.has_score(name):
            edits = changes.statement_changes(self.old.models[reference], self.new.models[name])
            message = f"{name} had a score in the baseline, and now has none that is finite."
            yield GateOutcome(rule="baseline", model=name, passed=False, message=message, details=tuple(edits))
            return
        yield from self._on_shared_units("baseline", reference, name)
        yield from self._on_new_units(reference, name)
        yield from self._reliability(reference, name)
        yield from self._shift(reference, name)

    def with_former_best(self, reference: str, name: str, is_new: bool) -> Iterator[GateOutcome | Finding]:
        yield from self._on_shared_units("best against best", reference, name)
        if is_new:
            yield from self._on_new_units(reference, name)

    def _on_shared_units(self, rule: str, reference: str, name: str) -> Iterator[GateOutcome | Finding]:
        if len(self.pairing.new):
            yield self._hold(rule, reference, name)
            yield from self._large_gain(reference, name)
        if self.pairing.mostly_new and (self.after.unit == "group" or self._altered(reference, name)):
            loss = new_rows.unpaired(self.old, self.new, self.method, reference, name)
            passed, why = loss.judged(self.limits)
            message = (
                f"Most {self.after.unit}s are new or changed. Against what as many rows scored in the baseline, "
                f"{name} {'lost' if loss.amount > 0 else 'gained'} {loss}: {why}."
            )
            explanation = changes.explanation(self.old.models[reference], self.new.models[name])
            details = (*self._changed_columns(name), *explanation)
            yield GateOutcome(rule=f"{rule}, unpaired", model=name, passed=passed, message=message, details=details)

    def _altered(self, reference: str, name: str) -> bool:
        """A model that is made worse also grows less sure, so its new rows alone would not show it."""
        may_differ = changes.is_code(self.new.models[name]) or bool(self._changed_columns(name))
        return may_differ or self._plainly_differs(reference, name)

    def _plainly_differs(self, reference: str, name: str) -> bool:
        """Whether its statements changed, or its parameters moved further than other rows would move them."""
        old, new = self.old.models[reference], self.new.models[name]
        moved = any(abs(shift) > FAR_SDS for shift in changes.population_shifts(old, new).values())
        code_is_unknown = self.old.migrated_from == 1 and changes.is_code(old) and changes.is_code(new)
        return moved or (not code_is_unknown and bool(changes.statement_changes(old, new)))

    def _on_new_units(self, reference: str, name: str) -> Iterator[GateOutcome]:
        if self.pairing.only_new:
            yield new_rows.judge(self.old, self.new, self.method, self.pairing, reference, name)
            yield from new_groups.judge(self.old.models[reference], self.new.models[name], name)

    def _reliability(self, reference: str, name: str) -> Iterator[GateOutcome]:
        if _faults(self.old, self.method, reference):
            return
        if faults := _faults(self.new, self.method, name):
            message = f"{name} was reliable in the baseline, and is not now: {faults}."
        elif (modes := _modes(self.new, name)) and not _modes(self.old, reference):
            message = f"{name} had one mode in the baseline, and its estimates now blend several: {modes}."
        else:
            return
        edits = changes.statement_changes(self.old.models[reference], self.new.models[name])
        yield GateOutcome(rule="reliable", model=name, passed=False, message=message, details=tuple(edits))

    def _shift(self, reference: str, name: str) -> Iterator[GateOutcome]:
        old, new = self.old.models[reference], self.new.models[name]
        if (limit := self.limits.rules.get(GateRule("max_shift"))) is None:
            return
        shifts, beyond = changes.population_shifts(old, new), {}
        for key, shift in shifts.items():
            if abs(shift) > max(limit, NOISE_ERRORS * changes.shift_error(old, new, key)):
                beyond[key] = shift
        message = f"Of the {len(shifts)} parameters that {name} shares, none moved by over {limit:g} posterior SDs."
        if beyond:
            moved = (f"{key} {beyond[key]:+.1f}" for key in sorted(beyond, key=lambda key: -abs(beyond[key])))
            message = f"Parameters of {name} moved by more than max_shift ({limit:g} posterior SDs): {listing(moved)}."
        edits = changes.statement_changes(old, new) if beyond else []
        yield GateOutcome(rule="max_shift", model=name, passed=not beyond, message=message, details=tuple(edits))

    def _large_gain(self, reference: str, name: str) -> Iterator[GateOutcome | Finding]:
        loss = self._loss(reference, name) if self.pairing.exact else self._range(reference, name).middle
        gain, rows = -loss.amount, self._shared_rows()
        large = LARGE_GAIN_A_ROW * rows
        if self.new.data and self.new.data.scale == "probability":
            mean = by_unit(self.before.models[reference], self.before.n).mean()
            large = min(large, -LARGE_SHARE * mean * len(self.pairing.new))
        if gain <= max(large, LEAST_LARGE_GAIN, loss.noise):
            return
        if self.pairing.responses_changed:
            message = f"{name} gained {gain:.0f} {loss.measure} on rows whose responses changed, so it is no real gain."
            advice = "Check the response for another unit or coding. If it is right, refresh the baseline."
            yield GateOutcome(rule="response", model=name, passed=False, message=message, details=(advice,))
            return
        yield Finding(
            code="gate-large-gain",
            severity="warning",
            model=name,
            message=f"{name} gained {gain:.0f} {loss.measure}, or {gain / rows:.2f} a row, which is far more than a "
            f"change usually gains. {self._carriers(reference, name)}",
            advice="Check that nothing which it now reads is made from the response, or known only after it.",
        )

    def _shared_rows(self) -> int:
        if self.after.unit == "data":
            return self.new.rows
        return sum(self.after.sizes[unit] for unit in self.pairing.new) if self.after.sizes else len(self.pairing.new)

    def _carriers(self, reference: str, name: str) -> str:
        """The columns that the model did not read before or whose values changed; failing those, its new statements."""
        old, new = self.old.models[reference], self.new.models[name]
        added = [column for column in new.columns if column not in old.columns] if old.columns else []
        revised = [column for column in self.pairing.columns.changed if column in new.columns]
        said = []
        if added:
            said.append(f"It now reads {listing(added)}.")
        if revised:
            said.append(f"The values of {listing(revised)} changed.")
        return " ".join(said or [line for line in changes.explanation(old, new) if not line.startswith("was: ")])

    def _loss(self, reference: str, name: str) -> Loss:
        return Loss.between(self.before, reference, self.after, name, self.pairing)

    def _range(self, reference: str, name: str) -> LossRange:
        return LossRange.between(self.before, reference, self.after, name, self.pairing)

    def _as_it_was(self, reference: str, name: str) -> bool:
        """Whether its statements are the same, and its parameters moved no further than the changed rows explain."""
        old, new = self.old.models[reference], self.new.models[name]
        for key, shift in changes.population_shifts(old, new).items():
            if abs(shift) > FAR_SDS * math.sqrt(changed_share(self.pairing) + changes.shift_error(old, new, key) ** 2):
                return False
        return not self._plainly_differs(reference, name)

    def _hold(self, rule: str, reference: str, name: str) -> GateOutcome | Finding:
        heirs = [name] if rule == "baseline" else list(self.after.models)
        if self.pairing.exact:
            loss = self._loss(reference, name)
        else:
            possible = self._range(reference, name)
            settled = possible.settled(self.limits, any(self._as_it_was(reference, heir) for heir in heirs))
            if settled is None:
                return possible.undecided(reference, name)
            loss = settled
        old, new = self.old.models[reference], self.new.models[name]
        edits = changes.statement_changes(old, new)
        passed, why = loss.judged(self.limits)
        unchanged = not edits and not changes.is_code(new) and self._same_data
        if not passed and self._only_folds_moved(reference, heirs):
            passed, why = True, "neither the model nor its data changed, and the rows only fell into other folds"
        elif not passed and unchanged and loss.amount <= loss.noise + self._doubt(reference, name):
            passed, why = True, "neither it nor the data changed, and its unreliable scores can differ by that much"
        details: list[str] = []
        if not passed:
            details += [*self._worst(loss), *self._changed_columns(name)]
        if not passed and not edits:
            details += self._changed_rows()
        if not passed or (edits and rule == "baseline"):
            details += changes.explanation(old, new)
        rival = "the baseline" if reference == name else f"the baseline's {reference}"
        message = f"{name} scores the same as {rival}."
        if abs(loss.amount) >= LEAST_SHOWN_LOSS or not passed:
            message = f"{name} {'lost' if loss.amount > 0 else 'gained'} {loss} against {rival}{loss.premise}"
            message += f": {why}." if loss.amount > 0 else "."
        return GateOutcome(rule=rule, model=name, passed=passed, message=message, details=tuple(details))

    def _changed_columns(self, name: str) -> list[str]:
        read = self.new.models[name].columns
        changed = [column for column in self.pairing.columns.changed if column in read or not read]
        return [f"It reads {listing(changed)}, whose values changed."] if changed else []

    def _changed_rows(self) -> list[str]:
        """A fit bends to bad rows, so they may show only in the scores of the others."""
        any_revised = self.pairing.revised or self.pairing.responses_changed
        if not any_revised and (not self.pairing.only_new or self.method == "holdout"):
            return []
        return ["Check the rows that are new or revised: it is fitted to them too, so they move the other scores."]

    def _only_folds_moved(self, reference: str, names: Iterable[str]) -> bool:
        """Whether one of `names` is the baseline's `reference` over again, on the same rows in other folds."""
        old, models = self.old.models[reference], (self.new.models[name] for name in names)
        same = any(not changes.statement_changes(old, new) and not changes.is_code(new) for new in models)
        return same and self.pairing.moved and self._same_data

    def _doubt(self, reference: str, name: str) -> float:
        """How far the two scores could be off, if either is unreliable; without bound where that is not known."""
        entries = [entry for entry in (self.before.models[reference], self.after.models[name]) if not entry.reliable]
        return sum(entry.doubt if isinstance(entry, Score) and entry.doubt > 0 else math.inf for entry in entries)

    def _worst(self, loss: Loss) -> list[str]:
        if self.after.unit == "data" or not self.pairing.exact:
            return []
        worst = np.argsort(-loss.parts, kind="stable")[:WORST_UNITS]
        worst = worst[loss.parts[worst] > 0]
        labels = unit_labels(self.after, self.new.data, self.pairing.new[worst])
        named = listing(f"{label} ({part:.1f})" for label, part in zip(labels, loss.parts[worst], strict=True))
        worse = f"{(loss.parts > 0).sum()} of {len(loss.parts)} {self.after.unit}s"
        return [f"It is worse on {worse}, most of all on {named}."]


def _faults(results: Results, method: str, name: str) -> str:
    """Why a model's fit or its score is unreliable, or nothing."""
    health = results.models[name].health
    if health is not None and health.faults:
        return "; ".join(fault.rstrip(".") for fault in health.faults)
    return "" if results.validation[method].models[name].reliable else f"its score under {method} cannot be trusted"


def _modes(results: Results, name: str) -> str:
    """A sampler's account of the modes that it weighed, or nothing if there is one."""
    health = results.models[name].health
    return health.remarks.get("modes", "") if health else ""
