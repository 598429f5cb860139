"""Fitting several targets at once, which share the passes over X and its factor."""
