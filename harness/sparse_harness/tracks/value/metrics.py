"""The scores of the value track. docs/value-track.md says how they are measured."""

from functools import partial

from sparse_harness.tracks.metric import Metric, NonNegative, Tolerance, by_name

_measure = partial(Metric, type=NonNegative, format=".1f", close=Tolerance(1e-4, 2e-3))

METRICS = by_name(
    _measure(
        name="mapve",
        meaning="The mean absolute percentage value error: how far the value estimates are from the true "
        "values, as a fraction of those. Predicting zero scores 1.",
        better="lower",
        failed=1.0,  # What predicting zero scores.
        heading="MAPVE",
        format=".3f",
        shades=(1, 0.5, 0.25, 0.125, 0.075),
    ),
    _measure(
        name="rmse", meaning="The root mean squared error of the estimates.", better="lower", heading="RMSE"
    ),
    _measure(name="msre", meaning="The mean squared error against single returns.", better="lower"),
    _measure(name="n_active", meaning="The mean number of non-zero features of a state.", heading="active"),
    Metric(
        name="curve",
        meaning="The MAPVE after every 50 fresh samples.",
        type=list[float],
        close=Tolerance(1e-3, 0.01),
    ),
)
