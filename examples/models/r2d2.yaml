# A joint prior that says how much of the variance the predictors explain.
data: ../pupils.csv
models:
  example:
    formula: maths ~ scale(pretest) + scale(age) + autumn + spring
    priors:
      b: r2d2(mean_R2=0.3, prec_R2=4)
