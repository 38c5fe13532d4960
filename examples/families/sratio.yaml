# Stages that are reached one after another.
data: ../garden.csv
models:
  example:
    formula: vigour ~ water
    family: sratio
