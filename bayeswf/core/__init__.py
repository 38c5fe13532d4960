"""What all other packages say to each other: errors, arrays, the table, the results and the protocols."""
