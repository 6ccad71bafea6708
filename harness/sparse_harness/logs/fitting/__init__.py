"""What `sparse-envs fit` does with a log that has no ground truth."""
