"""How a world's state moves. Each kind of dynamics knows its actions, its step and its graph."""
