# A factor, a slope, and a slope for each level.
data: ../garden.csv
models:
  example:
    formula: height ~ soil * water
