# A penalised smooth, which is as wiggly as the data ask.
data: ../garden.csv
models:
  example:
    formula: height ~ s(water)
