"""The words and numbers of a plot, each on one line. Lengths are in points."""

import math
import unicodedata
from collections.abc import Sequence
from functools import lru_cache
from typing import cast

from matplotlib import font_manager
from matplotlib.artist import Artist
from matplotlib.backend_bases import RendererBase
from matplotlib.text import Text
from matplotlib.transforms import IdentityTransform

from bayeswf.core.records import record

INK = "#1f2933"
SIZE = 9.5
LINE = 1.25  # the height of a line of text, in units of its size

_BEFORE = {"left": 0, "center": 0.5, "right": 1}  # the share of a text's width that comes before its anchor
_ABOVE_BASELINE = {"top": 0.74, "center": 0.34, "bottom": -0.22}  # how high its anchor is, in units of its size


@record
class Style:
    """`across` and `up` say which point of the text is its anchor, before it is turned about that point."""

    across: str = "center"
    up: str = "center"
    size: float = SIZE
    angle: float = 0
    colour: str = INK


@record
class Words:
    text: str
    x: float
    y: float
    style: Style


@lru_cache(maxsize=4096)
def _letter_width(letter: str) -> float:
    """In units of its size. A browser may have a font for a wide script where Matplotlib has none."""
    if unicodedata.east_asian_width(letter) in "WF":
        return 1
    font = font_manager.get_font(font_manager.findfont(font_manager.FontProperties()))
    font.set_size(100, 72)
    return font.load_char(ord(letter)).linearHoriAdvance / 2**16 / 100  # FreeType counts in 2**-16 of a pixel


def text_width(text: str, size: float) -> float:
    return size * sum(map(_letter_width, text))


class Lettering(Artist):
    """All of a figure's text. A `Text` for each piece would take several times as long to make and measure."""

    zorder = 4

    def __init__(self, pieces: Sequence[Words]) -> None:
        super().__init__()
        self.pieces = pieces

    def draw(self, renderer: RendererBase) -> None:
        pen, pixels = renderer.new_gc(), cast(float, renderer.points_to_pixels(1.0))
        anchors = {style: _anchor(style) for style in {words.style for words in self.pieces}}
        for words in self.pieces:
            style, anchor = words.style, anchors[words.style]
            anchor.set_position((pixels * words.x, pixels * words.y))
            x, y = (pixels * length for length in _start(words))
            if renderer.flipy():
                y = renderer.get_canvas_width_height()[1] - y
            pen.set_foreground(style.colour)
            renderer.draw_text(pen, x, y, words.text, anchor.get_fontproperties(), style.angle, mtext=anchor)
        pen.restore()


def _anchor(style: Style) -> Text:
    """SVG reads the alignment from this, so that it holds in whichever font the browser has."""
    return Text(
        size=style.size, ha=style.across, rotation=style.angle, rotation_mode="anchor", transform=IdentityTransform()
    )


def _start(words: Words) -> tuple[float, float]:
    """Where the baseline begins."""
    style = words.style
    back = _BEFORE[style.across] * text_width(words.text, style.size)
    down = _ABOVE_BASELINE[style.up] * style.size
    cos, sin = math.cos(math.radians(style.angle)), math.sin(math.radians(style.angle))
    return words.x - back * cos + down * sin, words.y - back * sin - down * cos
