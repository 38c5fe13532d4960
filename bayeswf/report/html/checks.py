from collections.abc import Iterator

from bayeswf.report.html.canvas import Plot
from bayeswf.results import Check


def plots(name: str, check: Check) -> Iterator[Plot]:
    yield from ()
