"""What the samplers without gradients share: a population of points, tempered from the prior's range, and its shape."""
