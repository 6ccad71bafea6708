"""The worker process: it holds the world, serves its steps, enforces the limits and scores the model."""
