"""Which written prior, if any, each parameter of a formula model gets."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field

from bayeswf.core.errors import InputError, Place, nearest
from bayeswf.core.records import record
from bayeswf.language.distributions import Domain
from bayeswf.language.parse import parse_expression
from bayeswf.language.syntax import Expr, Name, Tilde, bare
from bayeswf.models.statements.formulas.shrinkage import is_shrinkage
from bayeswf.models.statements.structure.laws import confined, read_law


@record
class WrittenPrior:
    key: str
    law: Expr
    place: Place


def read_priors(texts: Mapping[str, str], place: Mapping[str, Place]) -> dict[str, WrittenPrior]:
    priors: dict[str, WrittenPrior] = {}
    for key, text in texts.items():
        if bare(key) in priors:
            raise InputError(f"The prior '{key}' is given twice.", place[key], "Remove one.")
        priors[bare(key)] = WrittenPrior(key, parse_expression(text, place[key]), place[key])
        if not is_shrinkage(priors[bare(key)].law):
            read_law(priors[bare(key)].law, place[key])
    return priors


@dataclass
class PriorBook:
    """One model's view of the written priors. It notes the keys on offer, and the scale each shared one is read on."""

    own: Mapping[str, WrittenPrior]
    shared: Mapping[str, WrittenPrior]
    offered: list[str] = field(default_factory=list)
    scales: dict[str, str] = field(default_factory=dict)

    def statement(
        self,
        targets: Sequence[Name],
        keys: Sequence[str],
        default: Expr,
        place: Place,
        scale: str = "",
        domain: Domain = "real",
    ) -> Tilde:
        """The prior for `targets`; `keys` run from the most specific to the least."""
        self.offered += keys
        for priors in (self.own, self.shared):
            for key in map(bare, keys):
                if key not in priors:
                    continue
                if priors is self.shared and scale:
                    self.scales.setdefault(key, scale)
                written = priors[key]
                is_joint = is_shrinkage(written.law) and _are_of_coefficients(keys)
                law = written.law if is_joint else confined(written.law, domain, written.place)
                return Tilde(tuple(targets), law, written.place, key=keys[0])
        return Tilde(tuple(targets), default, place, default=True, key=keys[0])


def _are_of_coefficients(keys: Sequence[str]) -> bool:
    """The last key is the class, as `b` or `sigma_b`."""
    return keys[-1].rpartition("_")[2] == "b"


def check_priors(books: Mapping[str, PriorBook], shared: Mapping[str, WrittenPrior]) -> None:
    """Refuse a key that matches nothing, and a shared prior that two models would read on different scales."""
    for name, book in books.items():
        _check_keys(book.own.values(), book.offered, f"the model '{name}'")
    _check_keys(shared.values(), [key for book in books.values() for key in book.offered], "any formula model")
    for key, prior in shared.items():
        first_reader: dict[str, str] = {}  # by scale
        for name, book in books.items():
            if key in book.scales:
                first_reader.setdefault(book.scales[key], name)
        if len(first_reader) > 1:
            scales = " and ".join(f"'{name}' on the scale of {scale}" for scale, name in first_reader.items())
            raise InputError(
                f"The prior '{prior.key}' would be read by {scales}.",
                prior.place,
                "Move it under each model's own priors, with numbers that suit that scale.",
            )


def _check_keys(priors: Iterable[WrittenPrior], offered: Sequence[str], whose: str) -> None:
    known = set(map(bare, offered))
    for prior in priors:
        if bare(prior.key) not in known:
            remedy = nearest(prior.key, dict.fromkeys(offered)) or "A statement model has its priors in its statements."
            raise InputError(f"The prior '{prior.key}' matches no parameter of {whose}.", prior.place, remedy)
