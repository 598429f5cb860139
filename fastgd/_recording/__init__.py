"""Which steps a run records, where their costs come from, and the history that they make."""
