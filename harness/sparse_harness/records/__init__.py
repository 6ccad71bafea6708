"""What a run leaves: its record, the results file with its lock, and the way back to its model."""
