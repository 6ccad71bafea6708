"""What is run: tasks, suites and their files, the seeds of a run, and recordings."""
