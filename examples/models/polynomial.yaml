# An orthogonal cubic.
data: ../garden.csv
models:
  example:
    formula: height ~ poly(water, 3)
