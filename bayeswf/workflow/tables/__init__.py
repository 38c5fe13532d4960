"""Data files as a `Table`: CSV, xlsx and Parquet, as people save them."""
