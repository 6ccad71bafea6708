"""Turns a data frame or a CSV file into steps. Only `steps.py` is for use outside this folder."""
