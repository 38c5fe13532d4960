"""`mm(a, b)` after a bar: a row belongs to several groups of one kind, and takes a weighted sum of their effects."""

from dataclasses import replace
from typing import Self

import numpy as np

from bayeswf.core.errors import InputError, Place
from bayeswf.core.records import record
from bayeswf.core.table import Table
from bayeswf.language.functions import bind_arguments, is_true
from bayeswf.language.syntax import Call, Expr, Name, call, label, product, total


@record
class Members:
    """Without `weights` they count equally. As in brms, a row's weights are `scaled` to sum to 1 unless told not."""

    columns: tuple[Expr, ...]
    weights: tuple[Expr, ...] = ()
    scaled: bool = True

    @classmethod
    def read(cls, term: Call, place: Place) -> Self:
        if len(set(term.args)) < 2 or not all(isinstance(arg, Name) and not arg.index for arg in term.args):
            cause = f"In '{label(term)}', mm() takes two or more columns, and then keywords."
            raise InputError(cause, place, "Write it as (1 | mm(first, second)).")
        given = bind_arguments(replace(term, args=()), ("weights", "scale"), 0, place)
        scaled = is_true("scale", given.get("scale", Name("true")), place)
        match given.get("weights"):
            case None:
                return cls(term.args)
            case Call("cbind" | "[]", weights, ()) if len(weights) == len(term.args):
                return cls(term.args, weights, scaled)
        cause = f"mm() has {len(term.args)} columns here, and needs a weight for each."
        raise InputError(cause, place, "Write weights=cbind(w1, w2).")

    def check_weights(self, table: Table, place: Place) -> None:
        """Scaled weights are shares. With a negative one, their sum could be as near 0 as chance has it."""
        for weight in self.weights if self.scaled else ():
            if isinstance(weight, Name) and len(odd := np.flatnonzero(table.numbers(weight.id, place) < 0)):
                cause = "The weights of mm() are scaled to sum to 1, so none can be negative."
                raise InputError(cause, table.place(odd[0], weight.id), "Mend the data, or add scale=FALSE.")

    def effect(self, name: str) -> Expr:
        """What a row takes of the parameter with this name, which is declared on the first column."""
        effects = [Name(name, (column,)) for column in self.columns]
        if not self.weights:
            return call("/", total(effects), len(effects))
        weights = [call("/", each, total(self.weights)) if self.scaled else each for each in self.weights]
        return total([product(pair) for pair in zip(weights, effects, strict=True)])
