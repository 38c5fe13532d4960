"""A Python model whose code has not been run: in `validate` and `explain`, and in a saved run until it must predict."""

from dataclasses import fields, replace
from functools import cached_property
from pathlib import Path
from typing import Any, cast

import numpy as np

from bayeswf.core.errors import InputError
from bayeswf.core.protocols.capabilities import LearnsNothing
from bayeswf.core.protocols.fit import Fit
from bayeswf.core.protocols.model import DrawsOffers, ModelOffers
from bayeswf.core.protocols.prediction import Excuse
from bayeswf.core.records import record
from bayeswf.models.plain import NamedDraws
from bayeswf.models.pymc.code import Code
from bayeswf.models.pymc.facts import Recipe
from bayeswf.models.pymc.forecaster import RECIPE, Fitted, PythonForecaster
from bayeswf.models.pymc.outline import Outline

SAME_MODEL = 1e-9  # between the signatures of one model on two machines
_TOO_OLD = Excuse("was saved by a release in which Python models did not predict", "Run the workflow again.")


@record(eq=False, kw_only=True)
class NotRun(Outline):
    code: Code
    no_new_rows: Excuse | None = None

    @cached_property
    def offers(self) -> ModelOffers:
        """All that a Python model can offer, so that it is refused only for what lies beyond. None of it is called."""
        promised = cast(Any, self)
        return ModelOffers(
            refits=LearnsNothing(),
            prior_draws=promised,
            fake_responses=promised,
            restoring=self,
            test_rows=True,
            normalised_prior=True,
            no_new_rows=self.no_new_rows,
            pointwise=True,
            means=True,
            simulation=True,
            prior_density=True,
            effects=True,
            fresh_effects=True,
            new_rows=self.no_new_rows is None,
            density=True,
        )

    def restore(self, fit: Fit) -> NamedDraws:
        """What only the code could tell is taken from the fit."""
        recipe = Recipe.model_validate_json(fit.sources[RECIPE]) if RECIPE in fit.sources else None
        model = replace(
            self,
            responses=fit.responses,
            columns=recipe.reads.columns if recipe else (),
            discrete=fit.discrete,
            parameter_info=fit.parameter_info,
            no_new_rows=recipe.no_new_rows if recipe else _TOO_OLD,
        )
        draws = NamedDraws.saved(model, self.workflow, fit)
        if recipe is None or recipe.no_new_rows:
            return draws
        own = {each.name: getattr(draws, each.name) for each in fields(draws)}
        return SavedDraws(**own, code=self.code, recipe=recipe)


@record(eq=False, kw_only=True)
class SavedDraws(NamedDraws):
    """The folder holds no code to run. To predict, the user's own file must still give the model that was fitted."""

    code: Code
    recipe: Recipe

    @cached_property
    def offers(self) -> DrawsOffers:
        return DrawsOffers(new_rows=PythonForecaster.of(self.model, self.recipe, self.size, self._fitted))

    def _fitted(self) -> Fitted:
        code, recipe, table = self._found(), self.recipe, self.model.table
        built = code.build(table.take(np.arange(recipe.rows)), recipe.reads)
        labels = [label for name in built.graph.sampled for label in built.labels[name]]
        is_same = len(built.signature) == len(recipe.signature) and set(labels) <= self.values.keys()
        if not (is_same and np.allclose(built.signature, recipe.signature, SAME_MODEL, SAME_MODEL)):
            cause = f"{code.folder / code.reference} no longer gives the model that was fitted as '{self.model.name}'."
            raise InputError(cause, remedy="Put back the code as it was, or run the workflow again.")
        return Fitted(built, built.redraw.position(np.array([self.values[label] for label in labels])))

    def _found(self) -> Code:
        """Where it lay from the run folder or else, if that was moved alone, under the current folder."""
        file = self.code.reference.rpartition(":")[0].strip()
        for folder in (self.code.folder, Path.cwd()):
            if (folder / file).is_file():
                return replace(self.code, folder=folder)
        raise InputError(
            f"'{self.model.name}' needs its code to predict, and {file} is neither in {self.code.folder} nor here.",
            remedy="Run this command in the folder that holds the workflow.",
        )
