"""Hypotheses and derived quantities, as expressions of variables that are known only by their names."""

import re
from collections.abc import Collection, Mapping, Sequence
from itertools import chain

import numpy as np

from bayeswf.core.arrays import Floats
from bayeswf.core.errors import InputError, Place, nearest
from bayeswf.core.table import Table
from bayeswf.language.evaluate import evaluate, reduce_rows
from bayeswf.language.functions import REDUCTIONS
from bayeswf.language.syntax import Call, Expr, Name, Text, label
from bayeswf.models.statements.structure.names import Names
from bayeswf.models.statements.structure.soundness import check_claim
from bayeswf.workflow.spec import Workflow

type Labels = Mapping[str, Sequence[str]]


class Quantities:
    """Finds names among `values`, which hold the elements of `labels`, in order, by draws."""

    def __init__(self, labels: Labels, table: Table, workflow: Workflow, model: str) -> None:
        self._labels, self._workflow, self._model = labels, workflow, model
        self._derived = workflow.models[model].derived
        self._rows = {name: at for at, name in enumerate(chain.from_iterable(labels.values()))}
        self._spelt = {_unspaced(name): at for name, at in self._rows.items()}
        declared = {name: () if list(names) == [name] else (Name("level"),) for name, names in labels.items()}
        self._names = Names(table, declared | dict.fromkeys(self._derived, ()), {})

    def named(self, values: Floats, only: Collection[str] | None = None) -> dict[str, Floats]:
        """The elements of `only` these variables, or else of all, and then the derived quantities."""
        found = {name: values[self._rows[name]] for key in only or self._labels for name in self._labels[key]}
        return found if only else found | {name: self._derive(name, values, ())[0] for name in self._derived}

    def evaluate(self, text: str, values: Floats, place: Place, within: tuple[str, ...] = ()) -> Floats:
        value = self._value(self._names.reported(text, place), values, place, within)
        if len(value) > 1:
            cause = f"'{text}' has a value for each level, where one number is needed."
            raise InputError(cause, place, "Pick a level in square brackets, or use mean().")
        return np.broadcast_to(value[0], values.shape[1:]).astype(float)

    def check(self) -> None:
        """Try every expression that the workflow has for the model."""
        workflow, model, values = self._workflow, self._model, np.ones((len(self._rows), 1))
        for name in self._derived:
            if name in self._labels:
                place = workflow.place("models", model, "derived", name)
                raise InputError(f"The model already has a variable '{name}'.", place, "Choose another name.")
            self._derive(name, values, ())
        for text, place in workflow.hypotheses(model).items():
            self.evaluate(text, values, place)
            check_claim(text, self._names.reported(text, place), place)

    def _derive(self, name: str, values: Floats, within: tuple[str, ...]) -> Floats:
        place = self._workflow.place("models", self._model, "derived", name)
        if name in within:
            raise InputError(f"'{name}' is defined in terms of itself.", place, "Write it in terms of parameters.")
        return self.evaluate(self._derived[name], values, place, (*within, name))[None]

    def _value(self, expr: Expr, values: Floats, place: Place, within: tuple[str, ...]) -> Floats:
        def resolve(node: Expr) -> Floats:
            match node:
                case Call(function, (argument, *_)) if function in REDUCTIONS:
                    inner = evaluate(argument, resolve)
                    return reduce_rows(node, inner, len(inner))
                case Name(name, ()) if name in self._derived:
                    return self._derive(name, values, within)
                case Name(name, ()) if name in self._labels:
                    return values[[self._rows[each] for each in self._labels[name]]]
                case Name(name, (Text(level),)):
                    return values[[self._element(name, level, place)]]
            raise InputError(
                f"'{label(node)}' is not a variable of the model.", place, nearest(label(node), self._labels)
            )

        try:
            return evaluate(expr, resolve)
        except ValueError as error:
            raise InputError(f"'{label(expr)}' combines variables of different lengths.", place) from error

    def _element(self, name: str, level: str, place: Place) -> int:
        wanted = f"{name}[{level}]"
        if (at := self._spelt.get(_unspaced(wanted))) is not None:
            return self._rows.get(wanted, at)
        unseen = "This kind of model has no level never seen: give the model a variable for one."
        remedy = unseen if level == "new" else nearest(wanted, self._labels[name])
        raise InputError(f"The model has no '{wanted}'.", place, remedy)


def _unspaced(name: str) -> str:
    return re.sub(r"\s", "", name)
