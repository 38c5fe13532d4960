"""The workflow file, and the table that it names."""
