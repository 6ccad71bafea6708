"""OpenSpiel games behind a hidden encoder: `OpenSpiel-v0` for Gymnasium, and `env` for PettingZoo."""

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from sparse_envs.games.aec import OpenSpielAECEnv

__all__ = ["env"]


def env(game: str = "tic_tac_toe", **arguments: Any) -> "OpenSpielAECEnv":
    """Return a game for all its players, as a PettingZoo AEC environment. It needs the `games` extra.

    Args:
        game: OpenSpiel's name, with any parameters in brackets, such as `"clobber(rows=4,columns=4)"`.
        arguments: those of `OpenSpiel-v0` in docs/games.md, except `opponent`.
    """
    # Imported here, so that `import sparse_envs` neither needs the `games` extra nor waits for it.
    from sparse_envs.games.aec import OpenSpielAECEnv

    return OpenSpielAECEnv(game, **arguments)
