"""How a world's state is seen: the values of an environment's `mixing`, and the arguments of each."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

from sparse_envs.arguments import arguments_for, check_choice, keyword_names
from sparse_envs.dynamics.base import WorldDynamics
from sparse_envs.encoders.linear import Encoder, draw_linear
from sparse_envs.encoders.networks import draw_curved, draw_leaky, draw_mlp, draw_warped
from sparse_envs.encoders.sprites import draw_sprites

# Each takes a world's seed and its dynamics. Its keyword arguments are the environment's.
MIXINGS: dict[str, Callable[..., Encoder]] = {
    "linear": draw_linear,
    "nonlinear": draw_warped,
    "curved": draw_curved,
    "mlp": draw_mlp,
    "leaky": draw_leaky,
    "sprites": draw_sprites,
}


def encoder_arguments(mixings: Sequence[str]) -> list[str]:
    """Return `"mixing"`, and the name of every argument that one of `mixings` takes."""
    names = [name for mixing in mixings for name in keyword_names(MIXINGS[mixing])]
    return ["mixing", *dict.fromkeys(names)]


def choose_encoder(
    arguments: dict[str, Any], mixings: Sequence[str]
) -> Callable[[int, WorldDynamics], Encoder]:
    """Return the function of a world's seed and dynamics that draws the encoder that `arguments` ask for.

    Raises:
        ValueError: if `arguments["mixing"]` is none of `mixings`, or an argument is another mixing's.
    """
    mixing = arguments.get("mixing", "linear")
    check_choice("mixing", mixing, mixings)
    for name in encoder_arguments(mixings)[1:]:
        takers = [other for other in mixings if name in keyword_names(MIXINGS[other])]
        if arguments.get(name) is not None and mixing not in takers:
            raise ValueError(
                f"{name}={arguments[name]!r} means nothing with mixing={mixing!r}. "
                f"Leave it out, or use mixing={' or '.join(map(repr, takers))}."
            )
    return partial(MIXINGS[mixing], **arguments_for(MIXINGS[mixing], arguments))
