# Forecasts two years ahead, from the last 20 origins.
data: {path: ../../workflows/data/lakehuron.csv, time: year}
models:
  example:
    formula: level ~ lag(level, 1)
validation:
  - lfo: {last: 20, horizon: 2}
