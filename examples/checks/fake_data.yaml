# Can ten days of 18 subjects recover these values? The second model fails: its slopes appear only as a sum.
data: ../../workflows/data/sleepstudy.csv

models:
  sound:
    formula: Reaction ~ Days + (1 | Subject)
  confounded:
    model: |
      fatigue ~ normal(0, 10)
      practice ~ normal(0, 10)
      sigma ~ half_normal(50)
      Reaction ~ normal(250 + (fatigue + practice) * Days, sigma)

checks:
  - fake_data:
      truth: {b_Days: 10, sd_Subject_Intercept: 35, sigma: 30}

validation: none
