"""A function that holds its own observations, in a workflow with no data. They become the table's one column."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pymc as pm
import pytensor.tensor as pt

from bayeswf.core.errors import InputError
from bayeswf.core.table import Table
from bayeswf.models.brought_data import brought_table
from bayeswf.models.pymc.caller import Caller, probing
from bayeswf.models.pymc.facts import OwnData
from bayeswf.models.pymc.graph import like
from bayeswf.models.pymc.interpret import evaluate
from bayeswf.models.pymc.source import PythonSource
from bayeswf.models.pytensor_config import graph_work


@graph_work()
def observed_by(source: PythonSource) -> OwnData:
    """Empty if the function needs a table, or does not observe just one variable."""
    with probing():
        ((name, values),) = Caller.of(source, brought_table(str(source.path), {}), ()).graph().observed.items()
        return OwnData(name=name, values=tuple(values.ravel().tolist()))
    return OwnData()


def reading_table(source: PythonSource, table: Table) -> PythonSource:
    """As a function that observes the table's column, so that each observation is traced to its row like any other."""
    own = observed_by(source)
    if not own.values:
        return source
    columns = [name for name in table.columns if np.array_equal(table.numbers(name), own.values)]
    if not columns:
        cause = f"The values that {source.name} observes in '{own.name}' are not the other models' data."
        raise InputError(cause, source.place, "Put the data in a file, under `data`, and let each model read it.")

    def function(frame: pd.DataFrame) -> pm.Model:
        model: pm.Model = source.function(frame[[]])
        variable = model[own.name]
        value = model.rvs_to_values[variable]
        cells = frame[columns[0]].to_numpy(value.dtype).reshape(evaluate([value])[0].shape)
        model.rvs_to_values[variable] = like(value, pt.constant(cells))
        model.values_to_rvs[model.rvs_to_values[variable]] = variable
        return model

    return replace(source, function=function)
