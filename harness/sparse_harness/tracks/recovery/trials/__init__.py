"""The runs of this track, in a simulated world or on a recording."""
