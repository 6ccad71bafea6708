"""Computes the value track's true values again, in place."""

from sparse_harness.tracks.value.truth import write_truths

if __name__ == "__main__":
    write_truths()
