"""The transfer track: how fast a model adapts when a few mechanisms of its world change."""
