"""What validation methods, checks and predictions may ask of a model.

`rows` are positions in the model's table, which also holds the rows that are not fitted: history for lags, a test
file, rows to predict. Matrices have a row for each observation or quantity and a column for each draw.
"""
