"""One adapter for each rival. Descents return their weights with the intercept first."""
