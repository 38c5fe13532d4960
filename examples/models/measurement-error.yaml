# A predictor that was measured with a known error.
data: ../pupils.csv
models:
  example:
    formula: maths ~ me(pretest, pretest_sd)
