# A transformed response, scored on the raw scale.
data: ../garden.csv
models:
  example:
    formula: log(mass) ~ scale(water)
