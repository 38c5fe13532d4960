"""A finished run. It stands apart from the runner, so that reopening one does not import all that fitting needs."""

from collections.abc import Mapping

from bayeswf.core.display import Tabled
from bayeswf.core.protocols.model import Stored
from bayeswf.core.protocols.study import Study
from bayeswf.core.records import record
from bayeswf.core.results import Results
from bayeswf.workflow.spec import Workflow


@record
class Run(Tabled):
    """`fits` lacks a model whose fit failed."""

    workflow: Workflow
    study: Study
    results: Results
    fits: Mapping[str, Stored]
