"""The packages of the `games` extra, or the one error that says how to get them."""

try:
    import pettingzoo
    import pyspiel
except ImportError as error:
    raise ImportError(
        f"Games need the 'games' extra ({error}). Install sparse-envs again with [games] after its name or "
        "path, as in pip install '.[games]' for a clone."
    ) from None

__all__ = ["pettingzoo", "pyspiel"]
