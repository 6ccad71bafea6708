"""Holds the command `python -m sparse_harness.value.truth`. The track itself is in `tracks/value`."""
