"""From a workflow to its study and its results; saved runs, and predictions from them."""
