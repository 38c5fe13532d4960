data {
  int S;
  int V;
  vector[S] height;
  array[S] vector[V] wind;
  array[S, V] int seen;
  array[S] int ever;
}
parameters {
  vector[4] a;
}
model {
  vector[S] odds = a[1] + a[2] * height;
  a ~ normal(0, 2);
  for (s in 1:S) {
    real present = log_inv_logit(odds[s]) + bernoulli_logit_lpmf(seen[s] | a[3] + a[4] * wind[s]);
    if (ever[s]) target += present;
    else target += log_sum_exp(present, log1m_inv_logit(odds[s]));
  }
}
