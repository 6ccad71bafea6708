"""Runs learners in processes of their own, and keeps every finished run.

The path of a run is `evaluate`, `plan`, `resuming`, `execution`, `workers` or `cluster`, `worker` and `host`.
All of them may import `learners` and `processes`, which import nothing else from here.
"""
