"""Logs of real systems: reading them into steps, and what `sparse-envs fit` does with those."""
