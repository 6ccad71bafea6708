"""Runs learners in processes of their own, and keeps every finished run.

The path of a run is `evaluate`, `planning`, `dispatch`, `worker`, `host`, and back to `store`. All of them
may import `learners` and `processes`, which import nothing else from here.
"""
