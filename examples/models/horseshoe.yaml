# A joint prior that shrinks small coefficients to 0 and leaves large ones be.
data: ../pupils.csv
models:
  example:
    formula: maths ~ scale(pretest) + scale(age) + autumn + spring
    priors:
      b: horseshoe(par_ratio=0.2, scale_slab=5)
