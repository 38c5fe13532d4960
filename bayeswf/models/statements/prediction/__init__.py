"""A statement model on rows that it has not seen: what it needs of them, and what it predicts."""
