"""What statements mean: names resolved, parts checked, and values on a table."""
