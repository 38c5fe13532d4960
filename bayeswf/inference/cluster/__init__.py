"""Fits on an existing Dask cluster. `client` runs here and `worker` there; both need the `dask` extra."""
