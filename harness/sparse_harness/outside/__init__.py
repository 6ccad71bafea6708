"""Exports runs as files, and scores the features that outside code writes for them."""
