"""The module path by which saved `EnvSpec`s of version 0.1 name their environments."""
