"""What a model means: formulas become statements, and statements become a checked structure."""
