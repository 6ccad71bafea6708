"""Tracks small moving objects in images, and returns their places as features. Needs torch.

A network draws a map for each keypoint, which sums to 1 over the image. The maps must repaint the frame, each
with a patch of its own, and then gather at one place. The idea is that of Finn et al., "Deep Spatial
Autoencoders for Visuomotor Learning".
"""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
import torch
from scipy import ndimage
from torch import Tensor, nn

from sparse_baselines._shared.arrays import Array, regress
from sparse_baselines._shared.neural.convolutions import SIDE, Frames
from sparse_baselines._shared.neural.training import converge, descend, seeded
from sparse_baselines._shared.steps import step_numbers
from sparse_harness import Transitions

# A pixel is part of an object if it differs from the median frame by this part of the largest differences.
MIN_CONTRAST = 0.25
# Objects that cover more of a frame are not small.
MAX_COVER = 0.4
N_SAMPLED = 500

N_CHANNELS = 24
PATCH_SIDE = 10
# Brings the patches' weights to the size of the network's, so that one learning rate suits both.
PATCH_GAIN = 30.0
BATCH_SIZE = 16
LEARNING_RATE = 0.003
N_STEPS = 1000
# The price of a map's variance. It rises from 0, since maps that gather early never find their objects.
GATHERING = 2.5
MAX_STARTS = 4
# A start has found every object if the dynamics leave no more than this share of any keypoint's variance.
MAX_UNEXPLAINED = 0.08
# Where noise leaves more, two starts must end this close to the least loss.
SAME_LOSS = 1.03

# A place need not be linear in the state, so each coordinate is bent by a polynomial.
DEGREE = 5
LEAST_RESIDUAL = 0.001
N_TUNING_STEPS = 600
PREDICTION_WEIGHT = 0.5
MAX_LAGS = 4


def count_objects(data: Transitions) -> int:
    """Return the most separate objects in a sample of the frames, or 0 unless they are small and move."""
    frames = _sample(data).reshape(-1, *data.observation_shape)
    changes = np.linalg.norm(frames - np.median(frames, axis=0), axis=-1)
    changes = ndimage.gaussian_filter(changes, 1 / SIDE * np.array([0, *changes.shape[1:]]))
    covered = changes > MIN_CONTRAST * np.median(changes.max(axis=(1, 2)))
    if not 0 < covered.mean() < MAX_COVER:
        return 0
    return int(np.quantile([ndimage.label(frame)[1] for frame in covered], 0.99))


def _sample(data: Transitions) -> Array:
    return data.next_observations[:: max(len(data) // N_SAMPLED, 1)]


class _Convolution(nn.Module):
    """A convolution whose weights are one matrix, so that SOAP moves them."""

    def __init__(self, n_in: int, n_out: int, side: int, stride: int = 1) -> None:
        super().__init__()
        first = nn.Conv2d(n_in, n_out, side)
        self.weights = nn.Parameter(first.weight.detach().flatten(1))
        self.bias = first.bias
        self.side = side
        self.stride = stride

    def forward(self, images: Tensor) -> Tensor:
        kernels = self.weights.unflatten(1, (-1, self.side, self.side))
        return nn.functional.conv2d(images, kernels, self.bias, self.stride, (self.side - 1) // 2)


class Tracker(nn.Module):
    """Finds `n_keypoints` places in an image, each a row and a column from -1 to 1."""

    def __init__(self, frames: Frames, n_keypoints: int) -> None:
        super().__init__()
        n_colours = frames.shape[2]
        self.frames = frames
        self.layers = nn.Sequential(
            _Convolution(n_colours, N_CHANNELS, 4, stride=2),
            nn.ReLU(),
            _Convolution(N_CHANNELS, N_CHANNELS, 3),
            nn.ReLU(),
            _Convolution(N_CHANNELS, n_keypoints, 3),
        )
        self.patches = nn.Parameter(0.003 * torch.randn(n_keypoints, n_colours, PATCH_SIDE, PATCH_SIDE))
        self.grid = torch.cartesian_prod(*[torch.linspace(-1, 1, SIDE // 2)] * 2)

    def repaint(self, rows: Array, gathering: float) -> tuple[Tensor, Tensor]:
        """Return the `(n_rows, 2 * n_keypoints)` places in some images, and the loss of repainting them."""
        images, maps = self._maps(rows)
        painted = nn.functional.conv_transpose2d(
            maps.unflatten(2, (SIDE // 2, -1)),
            PATCH_GAIN * self.patches,
            stride=2,
            padding=PATCH_SIDE // 2 - 1,
        )
        places = maps @ self.grid
        variance = (maps @ self.grid**2 - places**2).sum(dim=2).mean()
        return places.flatten(1), nn.functional.mse_loss(painted, images) + gathering * variance

    @torch.no_grad()
    def places(self, rows: Array) -> Tensor:
        """Return the `(n_rows, 2 * n_keypoints)` places in any number of images."""
        parts = (rows[first : first + 64] for first in range(0, len(rows), 64))
        return torch.cat([(self._maps(part)[1] @ self.grid).flatten(1) for part in parts])

    def _maps(self, rows: Array) -> tuple[Tensor, Tensor]:
        images = torch.as_tensor(self.frames(rows.astype(np.float32))).unflatten(1, (-1, SIDE, SIDE))
        images = images.contiguous(memory_format=torch.channels_last)
        return images, self.layers(images).flatten(2).softmax(dim=2)


class _Course:
    """The places along the steps, with all that predicts the next: up to `n_lags` frames and their inputs."""

    def __init__(self, tracker: Tracker, data: Transitions, n_lags: int) -> None:
        ages = step_numbers(data.episodes)
        n_lags = min(n_lags, int(np.median(ages)) + 1)
        steps = np.flatnonzero(ages >= n_lags - 1)[:, None] - np.arange(n_lags)
        self.before = tracker.places(data.observations).double()[steps]
        self.after = tracker.places(data.next_observations).double()[steps[:, 0]]
        self.inputs = np.hstack([data.inputs[steps].reshape(len(steps), -1), np.ones((len(steps), 1))])

    def fit(self, bend: Callable[[Tensor], Tensor] = lambda places: places) -> tuple[Array, Array]:
        """Return the weights of the linear dynamics of the bent places, and the residuals."""
        return regress(np.hstack([bend(self.before).flatten(1), self.inputs]), bend(self.after).numpy())

    def unexplained(self) -> Array:
        """Return for each keypoint the share of its variance that the dynamics leave."""
        left, whole = (x.var(axis=0).reshape(-1, 2).sum(axis=1) for x in (self.fit()[1], self.after.numpy()))
        return left / (whole + 1e-12)

    def straightening(self) -> Callable[[Tensor], Tensor]:
        """Return a polynomial for each coordinate, with which the residuals have the least volume."""
        mean = self.after.mean(dim=0)
        deviation = self.after.std(dim=0) + 1e-9

        def powers(places: Tensor) -> Tensor:
            return ((places - mean) / (2 * deviation))[..., None] ** torch.arange(1, DEGREE + 1)

        def bent(terms: Tensor) -> Tensor:
            return 2 * (terms[..., 0] + (terms[..., 1:] * weights).sum(dim=-1))

        weights = torch.zeros(len(mean), DEGREE - 1, dtype=torch.float64, requires_grad=True)
        before, after = (self._free_of_inputs(powers(places)) for places in (self.before, self.after))
        spread = powers(self.after) - powers(self.after).mean(dim=0)

        def loss() -> Tensor:
            x = bent(before).flatten(1)
            residuals = bent(after) - x @ torch.linalg.solve(_moments(x), x.T @ bent(after) / len(x))
            whole = _moments(bent(spread))
            return torch.logdet(_moments(residuals) + LEAST_RESIDUAL * whole) - torch.logdet(whole)

        converge(loss, [weights], 60)
        weights = weights.detach()
        return lambda places: bent(powers(places))

    def _free_of_inputs(self, terms: Tensor) -> Tensor:
        return torch.as_tensor(regress(self.inputs, terms.flatten(1).numpy())[1]).view(terms.shape)


def _moments(rows: Tensor) -> Tensor:
    return rows.T @ rows / len(rows) + 1e-9 * torch.eye(rows.shape[1])


def tracked_places(
    data: Transitions, n_keypoints: int, window: int, seed: int, effort: float
) -> Callable[[Array], Array]:
    """Return a map from a problem's own images to `2 * n_keypoints` features, with nearly linear dynamics.

    Args:
        window: the most frames that are needed to predict the next.
        effort: multiplies the number of the optimiser's steps.
    """
    frames = Frames(data.observation_shape, np.median(_sample(data), axis=0), 1.0)
    frames = replace(frames, deviation=float(np.sqrt(np.mean(frames(_sample(data)) ** 2))))
    n_lags = min(window, MAX_LAGS)
    with seeded(seed):
        tracker, course = _best_start(data, frames, n_keypoints, n_lags, int(np.ceil(effort * N_STEPS)))
        if n_lags == 1:
            _tune(tracker, course, data, int(np.ceil(effort * N_TUNING_STEPS)))
            course = _Course(tracker, data, n_lags)
        bend = course.straightening()
    return lambda observations: bend(tracker.places(observations).double()).numpy()


def _best_start(
    data: Transitions, frames: Frames, n_keypoints: int, n_lags: int, n_steps: int
) -> tuple[Tracker, _Course]:
    """Train trackers until one follows every object, or else return the one that repaints best."""
    tried: list[tuple[float, Tracker, _Course]] = []
    for _ in range(MAX_STARTS):
        tracker = Tracker(frames, n_keypoints)
        loss = _gather(tracker, data, n_steps)
        course = _Course(tracker, data, n_lags)
        if course.unexplained().max() < MAX_UNEXPLAINED:
            return tracker, course
        tried = sorted([*tried, (loss, tracker, course)], key=lambda each: each[0])
        if len(tried) > 1 and tried[1][0] < SAME_LOSS * tried[0][0]:
            break
    return tried[0][1:]


def _gather(tracker: Tracker, data: Transitions, n_steps: int) -> float:
    """Train a tracker by repainting alone, and return its loss."""

    def loss(progress: float) -> Tensor:
        rows = torch.randint(len(data), (BATCH_SIZE,)).numpy()
        return tracker.repaint(data.next_observations[rows], GATHERING * progress)[1]

    descend(loss, tracker.parameters(), n_steps, LEARNING_RATE)
    return float(tracker.repaint(_sample(data), GATHERING)[1].detach())


def _tune(tracker: Tracker, course: _Course, data: Transitions, n_steps: int) -> None:
    """Go on training, and also ask that the places follow the dynamics which were fitted to them.

    That removes the errors that repainting does not feel, as where objects overlap.
    """
    bend = course.straightening()
    weights, residuals = map(torch.as_tensor, course.fit(bend))
    deviations = residuals.std(dim=0) + 1e-3
    inputs = torch.as_tensor(course.inputs)

    def loss(progress: float) -> Tensor:
        rows = torch.randint(len(data), (BATCH_SIZE,)).numpy()
        images = np.vstack([data.observations[rows], data.next_observations[rows]])
        places, repainting = tracker.repaint(images, GATHERING)
        before, after = bend(places.double()).chunk(2)
        errors = (after - torch.hstack([before, inputs[rows]]) @ weights) / deviations
        return repainting + PREDICTION_WEIGHT * nn.functional.smooth_l1_loss(errors, 0 * errors)

    descend(loss, tracker.parameters(), n_steps, LEARNING_RATE / 2)
