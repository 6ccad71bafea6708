"""Finds a learner's code, takes a snapshot of it, and loads it in another process."""
