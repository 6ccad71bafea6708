"""Groups of observations that lie close together, in which a decoder's local stretch can be measured."""

from dataclasses import dataclass

import torch
from torch import Tensor

from sparse_baselines.neural.components import Components

N_CENTRES = 4096
MAX_ROWS = 20_000
# A neighbourhood spans this part of the data in each dimension. It must be wider than a step's noise, or a
# decoder would gain volume by wrinkles that the residuals do not feel.
SPAN = 0.35


@dataclass(frozen=True)
class Neighbourhoods:
    """The nearest neighbours of many observations.

    Attributes:
        rows: `(n_rows, n_components)`.
        members: `(n_centres, n_members)` indices of `rows`.
        n_drawn: the members in a sample, enough to span the latents' dimensions.
    """

    rows: Tensor
    members: Tensor
    n_drawn: int

    @classmethod
    def of(cls, data: Components) -> "Neighbourhoods":
        """Find neighbours by their distance in the observations, before those were whitened."""
        rows = data.after[torch.randperm(len(data.after))[:MAX_ROWS]]
        places = rows * data.spreads
        n_drawn = 2 * data.n_latents + 4
        n_members = max(n_drawn, int(len(rows) * SPAN**data.n_latents))
        members = [
            torch.cdist(centres, places).topk(n_members, largest=False).indices
            for centres in places[:N_CENTRES].split(512)
        ]
        return cls(rows, torch.cat(members), n_drawn)

    def sample(self, n_groups: int) -> Tensor:
        """Return `(n_groups, n_drawn, n_components)`: different members of each of some neighbourhoods."""
        members = self.members[torch.randint(len(self.members), (n_groups,))]
        return self.rows[members.gather(1, torch.rand(members.shape).topk(self.n_drawn).indices)]
