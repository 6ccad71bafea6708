"""Sets a model's features and dynamics against the truth."""
