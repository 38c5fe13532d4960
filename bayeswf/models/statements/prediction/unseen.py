"""The levels that new rows use and that no training row has."""

from collections.abc import Iterator

from bayeswf.core.arrays import Ints
from bayeswf.core.errors import listing
from bayeswf.core.results import Finding
from bayeswf.models.statements.structure.design import REFERENCE
from bayeswf.models.statements.values import Values


def findings(draws: Values, rows: Ints, typical: bool) -> Iterator[Finding]:
    """One that names such levels of the pooled parameters, and one for those of the unpooled."""
    pooled: dict[str, None] = {}
    unpooled: dict[str, None] = {}
    for name, parameter in draws.design.structure.parameters.items():
        if parameter.index and not parameter.numeric_items and (parameter.top_level or not typical):
            found = unpooled if parameter.top_level else pooled
            found.update(dict.fromkeys(_unseen_levels(draws, name, rows)))
    if pooled:
        yield Finding(
            code="new-level",
            severity="note",
            model=draws.model.name,
            message=f"Not in the data, so drawn from the fitted population of levels: {listing(pooled)}.",
            advice="If you meant known levels, check their spelling.",
        )
    if unpooled:
        yield Finding(
            code="predicted-from-prior",
            severity="warning",
            model=draws.model.name,
            message=f"Not in the data and not pooled, so drawn from the prior alone: {listing(unpooled)}.",
            advice="Check their spelling. To learn about new levels from the known ones, pool them.",
        )


def _unseen_levels(draws: Values, name: str, rows: Ints) -> list[str]:
    """Each as its columns and its label, such as `school 9`."""
    design = draws.design
    index = design.structure.index_of(name)
    firsts = design.representatives(index, rows)
    levels = design.levels(index, firsts)
    unseen = firsts[(draws.known[name].find(levels) < 0) & (levels != REFERENCE)]
    columns = ",".join(" or ".join(sorted(design.structure.facts(item).read)) for item in index)
    return [f"{columns} {label}" for label in design.labels(index, unseen)]
