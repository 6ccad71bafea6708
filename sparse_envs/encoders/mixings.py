"""The values of an environment's `mixing`, and the arguments that go with each."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

from sparse_envs.arguments import arguments_for, check_choice, keyword_names
from sparse_envs.dynamics.base import Dynamics
from sparse_envs.encoders.base import Encoder
from sparse_envs.encoders.linear import draw_linear
from sparse_envs.encoders.warped import draw_warped

# Each takes a world's seed and its dynamics. Its keyword arguments are the environment's.
MIXINGS: dict[str, Callable[..., Encoder]] = {"linear": draw_linear, "nonlinear": draw_warped}


def encoder_arguments(mixings: Sequence[str]) -> list[str]:
    """Return `"mixing"`, and the name of every argument that one of `mixings` takes."""
    names = [name for mixing in mixings for name in keyword_names(MIXINGS[mixing])]
    return ["mixing", *dict.fromkeys(names)]


def choose_encoder(arguments: dict[str, Any], mixings: Sequence[str]) -> Callable[[int, Dynamics], Encoder]:
    """Return the function of a world's seed and dynamics that draws the encoder that `arguments` ask for.

    Raises:
        ValueError: if `arguments["mixing"]` is none of `mixings`.
    """
    mixing = arguments.get("mixing", "linear")
    check_choice("mixing", mixing, mixings)
    return partial(MIXINGS[mixing], **arguments_for(MIXINGS[mixing], arguments))
