"""A statement model's predictions: its simulations and means, and what it needs of rows that it has not seen."""
