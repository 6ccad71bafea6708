"""Pictures of one world of a recovery task: what is hidden, beside what a learner sees."""

from functools import partial

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import to_rgba

from sparse_envs import World
from sparse_envs.arrays import Array, BoolArray
from sparse_harness.tasks.task import Seeds, Task
from sparse_harness.tracks.pictures import HIDDEN, SEEN, traces_panel
from sparse_harness.tracks.recovery.scoring.probes import draw_probes
from sparse_harness.tracks.recovery.trials.recorded import recorded_trial
from sparse_harness.tracks.recovery.trials.simulated import observation_arrays, task_world
from sparse_harness.tracks.track import Panel

_MIN_STEPS = 60
_MAX_STEPS = 200
_FRAMES = (2, 4)
_RULE = "#858d99"
_HIDDEN_TITLE = "What is hidden"
_SEEN_TITLE = "What a learner sees"


def world_panels(task: Task, seeds: Seeds) -> list[Panel]:
    """Return the panels of the world that `seeds` draw, or raise `UsageError` if it cannot be built."""
    if task.recording:
        observations = recorded_trial(task, seeds).problem().collect().observations[:_MAX_STEPS]
        latents = task.recording.latents.observations[: len(observations)]
        return [
            traces_panel(_HIDDEN_TITLE, latents, "measured latents", HIDDEN),
            traces_panel(_SEEN_TITLE, observations, "observations", SEEN),
        ]
    world = task_world(task, seeds)
    rng = np.random.default_rng(seeds.probes)
    n_steps = min(max(world.horizon, _MIN_STEPS), _MAX_STEPS)
    states = world.probes(n_steps, rng).states[:n_steps]
    panels = [traces_panel(_HIDDEN_TITLE, states, "latents", HIDDEN), _seen(world, states)]
    if world.graph is not None:
        panels.append(_true_graph(world.graph))
    if world.A_s is not None and len(world.observation_shape) == 1:
        weights = observation_arrays(world, draw_probes(world, rng))["observation_model"][:, :-1]
        caption = f"A linear fit of the observations has {np.count_nonzero(weights):,} edges."
        draw = partial(_plot_edges, edges=weights != 0, colour=SEEN)
        panels.append(Panel("The graph without unmixing", caption, draw))
    return panels


def _seen(world: World, states: Array) -> Panel:
    if len(world.observation_shape) == 1:
        return traces_panel(_SEEN_TITLE, world.encode(states), "observations", SEEN)
    n_rows, n_columns = _FRAMES
    frames = world.encode(states[: n_rows * n_columns])
    # An alpha channel keeps the gaps between the frames clear.
    opaque = np.pad(frames, [(0, 0)] * 3 + [(0, 1)], constant_values=255)
    framed = np.pad(opaque, [(0, 0), (1, 1), (1, 1), (0, 0)])
    sheet = np.vstack([np.hstack(list(row)) for row in np.split(framed, n_rows)])
    caption = f"These are the images of the first {len(frames)} of those steps."
    return Panel(_SEEN_TITLE, caption, lambda axes: axes.imshow(sheet, interpolation="none"))


def _true_graph(graph: BoolArray) -> Panel:
    caption = f"Each latent's row marks what moves it, in {graph.sum():,} edges. The columns are the latents"
    caption += ", and past the line the inputs." if graph.shape[1] > len(graph) else "."
    return Panel("The true graph", caption, partial(_plot_edges, edges=graph, colour=HIDDEN))


def _plot_edges(axes: Axes, edges: BoolArray, colour: str) -> None:
    pixels = np.where(edges[..., None], to_rgba(colour), to_rgba(_RULE, 0.12))
    axes.imshow(pixels, interpolation="none")
    if edges.shape[1] > len(edges):
        axes.axvline(len(edges) - 0.5, color=_RULE, linewidth=1.5)
