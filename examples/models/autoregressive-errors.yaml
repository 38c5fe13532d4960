# A trend whose errors follow those of the two years before.
data: {path: ../../workflows/data/lakehuron.csv, time: year}
models:
  example:
    formula: level ~ year + ar(p=2)
validation:
  - lfo: {last: 10}
