"""Finds the dynamics of features, and what depends on what, without any ground truth."""
