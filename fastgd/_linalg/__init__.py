"""Linear algebra on small matrices and on vectors of weights. It never reads the data."""
