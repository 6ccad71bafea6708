"""Hands jobs to worker processes, on this machine or on a cluster."""
