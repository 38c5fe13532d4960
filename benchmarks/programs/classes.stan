data {
  int P;
  int V;
  array[P] vector[V] y;
}
parameters {
  simplex[3] w;
  ordered[3] mu;
  real<lower=0> sigma;
}
model {
  vector[3] log_w = log(w);
  w ~ dirichlet(rep_vector(4, 3));
  mu ~ normal(0, 3);
  sigma ~ normal(0, 2);
  for (p in 1:P) {
    vector[3] terms = log_w;
    for (c in 1:3) terms[c] += normal_lpdf(y[p] | mu[c], sigma);
    target += log_sum_exp(terms);
  }
}
