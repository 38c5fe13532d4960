// In linear time, from the running sum of the counts.
data {
  int N;
  vector[N] y;
}
transformed data {
  vector[N - 1] before = cumulative_sum(y[1:(N - 1)]);
  vector[N - 1] after = sum(y) - before;
  vector[N - 1] k = cumulative_sum(rep_vector(1, N - 1));
}
parameters {
  real<lower=0> early;
  real<lower=0> late;
}
model {
  early ~ gamma(2, 0.5);
  late ~ gamma(2, 0.5);
  target += log_sum_exp(before * log(early) - k * early + after * log(late) - (N - k) * late);
}
