"""The pictures of a run, of a task's world and of any model's graph."""
