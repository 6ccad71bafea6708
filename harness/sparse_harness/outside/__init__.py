"""Exports runs as files, and scores the features that outside code writes for them."""

# The files in each run's folder. The command line names them without importing the rest.
TRAIN = "train.npz"
TEST = "test.npz"
FEATURES = "features.npy"
