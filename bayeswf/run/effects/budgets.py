"""How much work an effect may do, in rows by scenarios by draws."""

COPIED_ROWS = 200_000
EFFECT_CELLS = 100_000_000
CURVE_CELLS = 30_000_000
MOST_EFFECT_CELLS = 20_000_000
SKETCH_CELLS = 2_000_000
