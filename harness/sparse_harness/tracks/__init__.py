"""The tracks. Each declares its metrics, checks a task, opens a trial, judges a model and draws a run."""
