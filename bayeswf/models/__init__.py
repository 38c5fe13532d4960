"""The kinds of model. Each is an adapter that serves the protocols in `core`."""
