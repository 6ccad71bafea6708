"""The world, the batch and the two environments that any `EquationDynamics` and any encoder share."""
