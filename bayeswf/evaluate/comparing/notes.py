"""What is said of stored fits whose observations, or whose scale, could not be checked."""

from collections.abc import Iterator, Mapping

import numpy as np

from bayeswf.core.arrays import Floats
from bayeswf.core.errors import listing
from bayeswf.core.results import Finding
from bayeswf.evaluate.comparing.alignment import Alignment
from bayeswf.stats.scale import looks_rescaled


def pairing_notes(aligned: Mapping[str, Alignment]) -> Iterator[Finding]:
    unnamed = {name: found for name, found in aligned.items() if not found.named}
    if blind := [name for name, found in unnamed.items() if not found.checked]:
        yield Finding(
            code="paired-by-position",
            severity="warning",
            message=f"The observations of {listing(blind)} are paired with the others' by position alone: there "
            "are no shared labels or observed values to check.",
            advice="Make sure that all score the same rows, in the same order, on the same scale of the response.",
        )
    if checked := [name for name, found in unnamed.items() if found.checked]:
        message = f"The observations of {listing(checked)} are paired by position, and the observed values agree."
        yield Finding(code="paired-by-values", severity="note", message=message)


def scale_doubt(name: str, scores: Floats, rival: str, rival_scores: Floats) -> Iterator[Finding]:
    """For two fits that nothing shows to share a scale, given their scores of the same units."""
    gap = scores - rival_scores
    if np.isfinite(gap).all() and looks_rescaled(scores, rival_scores):
        yield Finding(
            code="scale-unchecked",
            severity="warning",
            model=name,
            message=f"This fit scores {abs(gap.mean()):.2f} {'more' if gap.mean() > 0 else 'less'} than {rival} in "
            f"nearly every row (SD {gap.std(ddof=1):.2f}), and nothing shows that the two share a scale. A response "
            "that is logged or in another unit does that, and so does a density that drops its constants.",
            advice="Score both on one scale: for a model of log(y), subtract log(y) from each log-likelihood. If they "
            "do share one, save the observed data with each fit, or pass --same-scale.",
        )
