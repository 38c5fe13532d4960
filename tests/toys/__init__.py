"""An adapter, a validation method and a check as a newcomer would add them: one file and one registry line each."""

from bayeswf.evaluate.checks import CHECKS
from bayeswf.evaluate.validation import METHODS
from bayeswf.models import ADAPTERS


def register(monkeypatch):
    monkeypatch.setitem(ADAPTERS.homes, "rate_of", "toys.rate:RateSpec")
    monkeypatch.setitem(METHODS.homes, "last_rows", "toys.last_rows:LastRows")
    monkeypatch.setitem(CHECKS.homes, "least_score", "toys.least_score:LeastScore")
