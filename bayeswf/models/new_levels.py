"""What every adapter says of the levels that new rows use and that no training row has."""

from collections.abc import Collection, Iterator

from bayeswf.core.errors import listing
from bayeswf.core.results import Finding


def findings(model: str, pooled: Collection[str], unpooled: Collection[str]) -> Iterator[Finding]:
    """One that names such levels of the pooled parameters, and one for those of the unpooled."""
    if pooled:
        yield Finding(
            code="new-level",
            severity="note",
            model=model,
            message=f"Not in the data, so drawn from the fitted population of levels: {listing(pooled)}.",
            advice="If you meant known levels, check their spelling.",
        )
    if unpooled:
        yield Finding(
            code="predicted-from-prior",
            severity="warning",
            model=model,
            message=f"Not in the data and not pooled, so drawn from the prior alone: {listing(unpooled)}.",
            advice="Check their spelling. To learn about new levels from the known ones, pool them.",
        )
