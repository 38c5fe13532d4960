# A cubic B-spline.
data: ../garden.csv
models:
  example:
    formula: height ~ bs(water, df=5)
