"""The language of formulas, statements and expressions. No text is ever evaluated as Python."""
