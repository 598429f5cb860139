"""fastgd beside its rivals. Run with `pytest --benchmark-only`."""
