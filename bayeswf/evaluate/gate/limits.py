"""The thresholds in force: the workflow's, and any of the baseline's that are stricter."""

from collections.abc import Mapping

from pydantic import ValidationError

from bayeswf.core.errors import InputError
from bayeswf.core.records import record
from bayeswf.core.results import Results
from bayeswf.workflow.spec import METRIC_RULES, GateSpec


@record
class GateRule:
    """A rule with its subject: a model, None for whichever is best, and for a hypothesis its `text`."""

    key: str
    model: str | None = None
    text: str = ""

    @property
    def is_floor(self) -> bool:
        """Whether the limit is the least that is allowed, and not the most."""
        return self.key == "hypotheses" or self.key.startswith("min_")

    def stricter(self, first: float, second: float) -> float:
        return max(first, second) if self.is_floor else min(first, second)

    def __str__(self) -> str:
        return (self.text or self.key) + (f" of {self.model}" if self.model and self.key != "best" else "")


@record
class GateLimits:
    """The limit of each rule. `inherited` are those that come from the baseline."""

    rules: Mapping[GateRule, float]
    inherited: frozenset[GateRule] = frozenset()

    def of(self, key: str) -> float:
        return self.rules[GateRule(key)]

    def under(self, key: str) -> dict[GateRule, float]:
        return {rule: limit for rule, limit in self.rules.items() if rule.key == key}


def thresholds(results: Results) -> GateSpec:
    try:
        return GateSpec.model_validate(results.thresholds)
    except ValidationError:
        raise InputError("The thresholds in these results are damaged.", remedy="Make that run again.") from None


def own_limits(results: Results) -> GateLimits:
    spec = thresholds(results)
    rules: dict[GateRule, float] = {}
    for key in ("max_loss", "se", "hard_loss", "max_shift", *METRIC_RULES):
        given = getattr(spec, key)
        by_model = given if isinstance(given, dict) else {None: given}
        for model, limit in by_model.items():
            if limit is not None:
                rules[GateRule(key, model)] = limit
    if spec.best:
        rules[GateRule("best", spec.best)] = 0
    for model, wanted in spec.hypotheses.items():
        rules |= {GateRule("hypotheses", model, text): least for text, least in wanted.items()}
    return GateLimits(rules)


def stricter_limits(old: Results, new: Results, namesakes: Mapping[str, str]) -> GateLimits:
    """`namesakes` gives each model's name in the baseline. A rule on a model that is gone goes with it."""
    now_called = {before: name for name, before in namesakes.items()}
    rules, inherited = dict(own_limits(new).rules), set()
    for before, limit in own_limits(old).rules.items():
        if before.model is None or before.model in now_called:
            rule = GateRule(before.key, now_called[before.model] if before.model else None, before.text)
            if rule not in rules or rule.stricter(limit, rules[rule]) != rules[rule]:
                rules[rule] = limit
                inherited.add(rule)
    return GateLimits(rules, frozenset(inherited))
