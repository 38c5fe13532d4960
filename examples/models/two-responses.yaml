# Two responses with correlated errors, scored together.
data: ../pupils.csv
models:
  example:
    formula: mvbind(maths, reading) ~ pretest
