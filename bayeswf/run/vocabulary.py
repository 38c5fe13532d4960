"""The three registries, put together as the words that a workflow may use."""

from bayeswf.evaluate.checks import CHECKS
from bayeswf.evaluate.validation import METHODS
from bayeswf.models import ADAPTERS
from bayeswf.workflow.spec import Vocabulary

VOCABULARY = Vocabulary(models=ADAPTERS, methods=METHODS, checks=CHECKS)
