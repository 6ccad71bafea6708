"""Runs learners over a grid of settings, budgets and environments, and sums the grid up."""
