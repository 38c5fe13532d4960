"""Fields: parameters whose levels are jointly normal, as those of a random walk or a Gaussian process are."""
