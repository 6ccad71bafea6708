"""Sorts records by learner and task, and gives their means, intervals and ranks."""
