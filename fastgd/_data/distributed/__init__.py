"""Dask arrays and data frames. This is imported only when one is passed."""
