"""The page's plots as files of their own."""

import re
from collections.abc import Iterable
from pathlib import Path

from bayeswf.core.errors import InputError, Place
from bayeswf.report.html import canvas
from bayeswf.report.html.canvas import Plot

FORMATS = ("svg", "pdf", "png")
DPI = 300  # of a PNG, and of the dense clouds and traces within the others, as journals ask
LONGEST_NAME = 60  # letters, which take at most 240 bytes
_UNDATED = {"svg": {"Date": None}, "pdf": {"CreationDate": None}}  # so that the same run gives the same file


def check_target(folder: Path, form: str) -> None:
    if form not in FORMATS:
        raise InputError(f"A figure cannot be saved as '{form}'.", remedy="Choose svg, pdf or png.")
    if folder.exists() and not folder.is_dir():
        raise InputError("this is not a folder, so the figures cannot be saved in it.", Place(str(folder)))


def save(plots: Iterable[tuple[str, Plot]], folder: Path, form: str) -> list[Path]:
    """Each under the name of its part of the page and its title, such as `hierarchical-traces.pdf`."""
    folder.mkdir(parents=True, exist_ok=True)
    paths: list[Path] = []
    with canvas.drawing():
        for part, plot in plots:
            words = f"{part[: LONGEST_NAME // 2]} {plot.title}".casefold()
            stem = re.sub(r"\W+", "-", words)[:LONGEST_NAME].strip("-")
            path, copy = folder / f"{stem}.{form}", 1
            while path in paths:
                copy += 1
                path = folder / f"{stem}-{copy}.{form}"
            plot.figure.savefig(path, format=form, dpi=DPI, metadata=_UNDATED.get(form))
            paths.append(path)
    return paths
