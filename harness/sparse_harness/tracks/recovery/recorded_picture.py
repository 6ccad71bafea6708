"""The picture of a run on a recording: each measured latent beside the feature that is matched to it."""

from collections.abc import Mapping
from functools import partial

from matplotlib.figure import Figure, SubFigure

from sparse_envs.arrays import Array
from sparse_harness.text import printable
from sparse_harness.tracks.run_picture import Band, run_figure


def draw_recorded_run(heading: str, arrays: Mapping[str, Array]) -> Figure:
    """Draw a scored run from its `arrays`, or raise `KeyError` if one is missing."""
    height = 0.8 + 1.1 * len(arrays["shares"])
    return run_figure(heading, [Band(height, partial(_traces, arrays=arrays))], arrays)


def _traces(place: SubFigure, arrays: Mapping[str, Array]) -> None:
    latents, features = arrays["traces"]
    panels = place.subplots(latents.shape[1], sharex=True, squeeze=False)[:, 0]
    for index, axes in enumerate(panels):
        axes.plot(latents[:, index], color="0.75", linewidth=3, label="measured latent")
        axes.plot(features[:, index], color="#542788", linewidth=0.9, label="matched feature")
        name = printable(str(arrays["latent_names"][index]))[:60]
        title = f"{name}: {arrays['shares'][index]:.0%} of its feature"
        axes.set_title(title, loc="left", fontsize=9, parse_math=False)
        axes.margins(x=0)
    panels[0].legend(loc="upper left", bbox_to_anchor=(1, 1), frameon=False)
    panels[-1].set_xlabel("held-out step")
    place.supylabel("deviations from the mean", fontsize=10)
