"""A toy check: no row's mean log-likelihood may lie below a floor."""

from pydantic import Field

from bayeswf.core.protocols.needs import POINTWISE
from bayeswf.workflow.spec import CheckSpec

NEEDS = (POINTWISE,)


class LeastScore(CheckSpec):
    """Does every row fit?"""

    floor: float = Field(description="The least mean log-likelihood that a row may have.")


def evaluate(job):
    if job.fit is None:
        return job.unfitted()
    least = POINTWISE.of(job.fit).log_lik(job.rows).mean(axis=1).min()
    findings = []
    if least < job.options(LeastScore).floor:
        findings.append(job.failure("least-score", "A row fits badly.", "Look at it."))
    return job.outcome(f"The worst row scores {least:.1f}.", findings, least=least)
