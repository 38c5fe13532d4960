"""What every check is given, and the form of its answer."""

import math
from collections.abc import Hashable, Iterable, Mapping
from typing import Literal

import numpy as np

from bayeswf.core.arrays import Ints
from bayeswf.core.errors import Place
from bayeswf.core.protocols.model import Draws, Model, Posterior
from bayeswf.core.protocols.needs import PRIOR_DRAWS
from bayeswf.core.protocols.study import Context
from bayeswf.core.records import record
from bayeswf.core.results import Check, Finding, Record
from bayeswf.workflow.spec import CheckSpec, Workflow

LEVEL = 0.01  # the most that a correct model's chance of failing a check may be
FIGURES = 40  # the most quantities whose figures are stored


class Outcome(Record):
    check: Check
    findings: tuple[Finding, ...] = ()


@record
class Request:
    """One check of one model. `keys` lead to its entry in the workflow."""

    spec: CheckSpec
    keys: tuple[str, ...]
    model: Model
    rows: Ints
    workflow: Workflow

    def place(self, *keys: str) -> Place:
        return self.workflow.place(*self.keys, *keys)

    @property
    def claims(self) -> tuple[str, ...]:
        """The model's hypotheses, and those of the gate."""
        return tuple(self.workflow.hypotheses(self.model.name))

    @property
    def expressions(self) -> tuple[str, ...]:
        return tuple(getattr(self.spec, "statistics", {}).values())


@record
class CheckJob:
    """`fit` is the fit to all rows, or None if that failed."""

    request: Request
    fit: Posterior | None
    context: Context

    @property
    def model(self) -> Model:
        return self.request.model

    @property
    def rows(self) -> Ints:
        return self.request.rows

    @property
    def label(self) -> str:
        return f"{self.model.name}: {self.request.spec.name}"

    def options[S: CheckSpec](self, kind: type[S]) -> S:
        assert isinstance(self.request.spec, kind)
        return self.request.spec

    def rng(self, *names: Hashable) -> np.random.Generator:
        return self.context.rng(self.label, *names)

    def prior(self, size: int, rng: np.random.Generator, fixed: Mapping[str, float] | None = None) -> Draws:
        """Draws from the model's prior for the design of these rows. The check must need `PRIOR_DRAWS`."""
        return PRIOR_DRAWS.of(self.model).prior(self.rows, size, rng, fixed)

    def failure(self, code: str, message: str, advice: str) -> Finding:
        severity: Literal["error", "warning"] = "error" if self.request.spec.required else "warning"
        return Finding(code=code, severity=severity, model=self.model.name, message=message, advice=advice)

    def note(self, code: str, message: str, advice: str = "") -> Finding:
        return Finding(code=code, severity="note", model=self.model.name, message=message, advice=advice)

    def outcome(self, summary: str, findings: Iterable[Finding], **figures: object) -> Outcome:
        """The check passes unless a finding is more than a note."""
        findings = tuple(findings)
        passed = all(finding.severity == "note" for finding in findings)
        fields = {"passed": passed, "required": self.request.spec.required, "summary": summary, **figures}
        return Outcome(check=Check.model_validate(_plain(fields)), findings=findings)

    def unfitted(self) -> Outcome:
        message = f"{self.request.spec.name} needs the posterior, and the fit failed."
        return self.outcome("Not run: the fit failed.", [self.failure("check-not-run", message, "Mend the fit.")])

    def without_parameters(self) -> Outcome:
        return self.outcome("The model has no parameter.", [])

    def doubts(self) -> list[Finding]:
        """For a check that rests on the fit to the real data."""
        if self.fit and self.fit.health.reliable:
            return []
        message = f"{self.request.spec.name} rests on a fit that is unreliable."
        return [self.note("check-doubtful", message, "Mend the fit first.")]


def p_text(p_value: float) -> str | None:
    """For a table: three decimals, which never round to a certainty."""
    if math.isnan(p_value):
        return None
    if p_value < 0.001:
        return "<0.001"
    return ">0.999" if p_value > 0.999 else f"{p_value:.3f}"


def _plain(value: object) -> object:
    """What strict JSON can hold: lists for arrays, and null for a number that is not finite."""
    if isinstance(value, np.ndarray | np.generic):
        return _plain(value.tolist())
    if isinstance(value, Mapping):
        return {key: _plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value
