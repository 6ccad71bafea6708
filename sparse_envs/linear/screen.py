"""The scorer's pruning threshold."""

PRUNED_BELOW = 0.02
