"""fastgd beside its rivals. Run with `pytest --benchmark-only`, and `--all-benchmarks` for all."""
