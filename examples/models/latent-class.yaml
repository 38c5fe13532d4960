# Each plot is of one of two kinds, which all its plants share. Sorting the means keeps the labels from swapping.
data: ../garden.csv
models:
  example:
    model: |
      w[1:2] ~ dirichlet(4)
      mu[1:2] ~ normal(20, 3, ordered=true)
      sigma ~ half_normal(5)
      kind[block, plot] ~ categorical(w)
      height ~ normal(mu[kind], sigma)
