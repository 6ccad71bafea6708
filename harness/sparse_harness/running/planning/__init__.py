"""Turns a command's arguments into jobs, and the jobs' results into records."""
