"""The kinds of model. Each is an adapter: a module with the class of its keys and a function `candidates`.

`candidate.py` says what that function takes and gives, and `plain_model.py` and `plain.py` have ready-made parts. An
adapter is imported only when a model has its key.
"""

from bayeswf.workflow.registry import Registry
from bayeswf.workflow.spec import ModelSpec

# An adapter is told the responses that those above it have named, so one that must guess them comes late.
ADAPTERS = Registry[ModelSpec](
    {
        "formula": "bayeswf.models.statements.formulas.adapter:FormulaSpec",
        "model": "bayeswf.models.statements.adapter:StatementsSpec",
        "stan": "bayeswf.models.stan.adapter:StanSpec",
        "python": "bayeswf.models.pymc.adapter:PythonSpec",
        "fit": "bayeswf.models.stored.adapter:StoredSpec",
    }
)
