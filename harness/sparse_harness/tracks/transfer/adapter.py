"""The harness's own way to adapt a model, in that model's features, from a few steps of a changed world.

It first finds the directions in which the old model now errs: a few single features, or a few mixtures of
them, whichever the evidence prefers. A changed mechanism is one such direction in every basis. It then
explains each direction's error by Bayesian regression, averaged over priors: on the feature's own parents, on
a few other causes, and on all. It is told nothing of the truth.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy.linalg import null_space
from scipy.special import logsumexp

from sparse_envs.arrays import Array, BoolArray

Transition = Callable[[Array, Array], Array]

# Of a feature's variance. No prediction counts as more exact than this.
LEAST_NOISE = 1e-4
# A cause is a parent if it moves a feature by this share of a deviation.
MIN_STRENGTH = 0.05
N_PROBED_STEPS = 256
# Curves are tried for a feature with up to this many parents, and are sums of bumps at these deviations.
MAX_CURVED_PARENTS = 12
KNOTS = np.linspace(-2, 2, 7)
# The evidence chooses among these: the prior variance of a change, and of the noise over its old one.
CHANGE_VARIANCES = np.geomspace(0.03, 10, 6)[:, None, None]
NOISE_FACTORS = np.geomspace(1, 1000, 7)[:, None]


class Scales(NamedTuple):
    """The means and deviations of some columns, and `(n_columns, n_kept)` weights that make them white."""

    mean: Array
    deviation: Array
    whitening: Array

    @classmethod
    def of(cls, rows: Array) -> "Scales":
        """Measure `(N, n_columns)` rows. A constant column gets the deviation 1, and no white one."""
        mean, deviation = rows.mean(axis=0), rows.std(axis=0)
        deviation = np.where(deviation > 1e-12 * abs(mean), deviation, 1.0)
        standard = (rows - mean) / deviation
        variances, axes = np.linalg.eigh(standard.T @ standard / len(rows))
        kept = variances > 1e-11
        return cls(mean, deviation, axes[:, kept] / np.sqrt(variances[kept]) / deviation[:, None])

    def standard(self, rows: Array) -> Array:
        """Return the rows with mean 0 and deviation 1."""
        return (rows - self.mean) / self.deviation

    def white(self, rows: Array) -> Array:
        """Return `(N, n_kept)` uncorrelated mixtures, which up to a rotation are alike in every basis."""
        return (rows - self.mean) @ self.whitening


class Adapter:
    """Adapts an `old` transition. Calling it is as calling a model's own `adapt`.

    Args:
        features, inputs: `(N, ...)` samples of the old world, in random order.
        errors: `(n_steps, n_features)`, of the old transition on steps of the old world. There may be none.
    """

    def __init__(self, old: Transition, features: Array, inputs: Array, errors: Array) -> None:
        self._old = old
        self._features = Scales.of(features)
        self._inputs = Scales.of(inputs)
        self._parents = self._find_parents(features[:N_PROBED_STEPS], inputs[:N_PROBED_STEPS])
        errors = errors / self._features.deviation
        identity = np.eye(features.shape[1])
        # One made-up error of a whole deviation stands in where there are no others.
        noise = (errors.T @ errors + identity / (1 + len(errors))) / (1 + len(errors))
        self._noise_root = np.linalg.cholesky(noise + LEAST_NOISE * max(noise.trace(), 1) * identity)
        self._to_white = np.linalg.inv(self._noise_root)

    def __call__(self, features: Array, inputs: Array, next_features: Array) -> Transition:
        predicted = self._old(features, inputs)
        errors = (next_features - predicted) / self._features.deviation @ self._to_white.T
        found = _few_features(errors, self._to_white), _low_rank(errors)
        directions = self._noise_root @ max(found, key=lambda each: each.evidence).columns
        if not directions.size:
            return self._old
        directions /= directions[abs(directions).argmax(axis=0), range(directions.shape[1])]
        readers = np.linalg.pinv(self._to_white @ directions)
        parts = [
            self._explain(
                errors @ reader, reader @ reader, abs(direction).argmax(), features, inputs, predicted
            )
            for reader, direction in zip(readers, directions.T, strict=True)
        ]
        weights = np.column_stack([part[0] for part in parts])
        curved = np.flatnonzero(np.any([part[1].any(axis=1) for part in parts], axis=0))
        bump_weights = np.column_stack([part[1][curved].ravel() for part in parts])
        moves = directions.T * self._features.deviation

        def transition(features: Array, inputs: Array) -> Array:
            predicted = self._old(features, inputs)
            columns = self._columns(features, inputs, predicted)
            return predicted + (columns @ weights + _bumps(columns[:, curved]) @ bump_weights) @ moves

        return transition

    def _find_parents(self, features: Array, inputs: Array) -> BoolArray:
        """Return `(n_features, n_causes)`: whether a cause moves a feature when it takes another's value."""
        causes = np.hstack([features, inputs])
        predicted = self._old(features, inputs)
        strengths = []
        for replaced in np.eye(causes.shape[1], dtype=bool):
            mixed = np.hsplit(np.where(replaced, np.roll(causes, 1, axis=0), causes), [features.shape[1]])
            strengths.append(np.sqrt(np.mean((self._old(*mixed) - predicted) ** 2, axis=0) / 2))
        return np.transpose(strengths / self._features.deviation) > MIN_STRENGTH

    def _columns(self, features: Array, inputs: Array, predicted: Array) -> Array:
        """Return what may explain an error: the causes, the old predictions, the white features, and 1."""
        standard = self._features.standard
        blocks = [standard(features), self._inputs.standard(inputs), standard(predicted)]
        return np.hstack([*blocks, self._features.white(features), np.ones((len(features), 1))])

    def _explain(
        self, errors: Array, noise: float, feature: int, features: Array, inputs: Array, predicted: Array
    ) -> tuple[Array, Array]:
        """Return the weights of the `_columns` in one direction's errors, and those of each cause's bumps.

        Args:
            noise: the variance that the errors had in the old world.
            feature: the one that this direction moves most.
        """
        columns = self._columns(features, inputs, predicted)
        n_features, n_causes = self._parents.shape
        parents = np.flatnonzero(self._parents[feature])
        curved = parents if len(parents) <= MAX_CURVED_PARENTS else parents[:0]
        design = np.hstack([columns, _bumps(columns[:, curved])])
        n_columns = columns.shape[1]

        def spread(*groups: np.ndarray) -> Array:
            """Return prior variances that sum to 1 in each group of columns, and a small one for a bias."""
            variances = np.zeros(design.shape[1])
            variances[n_columns - 1] = 0.05
            for group in groups:
                variances[group] += 1 / max(len(group), 1)
            return variances

        # With its old prediction as a column, a mechanism can be replaced as easily as it is adjusted.
        own = spread(parents, np.array([n_causes + feature]))
        dense = spread(np.r_[n_features:n_causes, n_causes + n_features : n_columns - 1])
        bent = own + 3 * spread(np.arange(n_columns, design.shape[1]))
        priors = [(0.0, own), (0.0, own + 0.03 * dense), (0.0, dense), (0.0, bent)]
        priors += [_with_other_causes(design, errors, noise, start, n_causes) for start in (own, spread())]
        fits = [_regress(design, errors, noise, variances) for _, variances in priors]
        evidences = np.array([log_prior + fit[0] for (log_prior, _), fit in zip(priors, fits, strict=True)])
        shares = np.exp(evidences - logsumexp(evidences))
        weights = (shares * (shares > 1e-3)) @ [fit[1] for fit in fits]
        bump_weights = np.zeros((n_causes, len(KNOTS)))
        bump_weights[curved] = weights[n_columns:].reshape(len(curved), len(KNOTS))
        return weights[:n_columns], bump_weights


class _Directions(NamedTuple):
    """`(n_features, n_directions)` columns where the old noise is white, and their gain in log-evidence."""

    columns: Array
    evidence: float


def _excess(powers: Array, n_steps: int) -> Array:
    """Return the log-likelihood that errors of these mean squares gain by having a variance above 1."""
    powers = np.maximum(powers, 1)
    return n_steps / 2 * (powers - 1 - np.log(powers))


def _few_features(errors: Array, of_features: Array) -> _Directions:
    """Choose single features, whose white directions are the columns of `of_features`, while each pays."""
    n_steps, n = errors.shape
    chosen: list[int] = []
    evidence = 0.0
    while len(chosen) < n:
        rest = null_space(of_features[:, chosen].T) if chosen else np.eye(n)
        others = np.delete(np.arange(n), chosen)
        candidates = rest.T @ of_features[:, others]
        powers = np.mean((errors @ rest @ candidates) ** 2, axis=0) / (candidates**2).sum(axis=0)
        gains = _excess(powers, n_steps) - np.log(n * n_steps)
        if gains.max() <= 0:
            break
        chosen.append(others[gains.argmax()])
        evidence += gains.max()
    return _Directions(of_features[:, chosen], evidence)


def _low_rank(errors: Array) -> _Directions:
    """Choose the errors' principal axes that pay for their direction, by Laplace's approximation."""
    n_steps, n = errors.shape
    _, sizes, axes = np.linalg.svd(errors, full_matrices=False)
    prices = (n - 1 - np.arange(len(sizes))) / 2 * (1 + np.log(np.maximum(sizes**2 / n, 1))) + np.log(n_steps)
    totals = np.append(0, np.cumsum(_excess(sizes**2 / n_steps, n_steps) - prices))
    return _Directions(axes[: totals.argmax()].T, totals.max())


def _regress(design: Array, targets: Array, noise: float, variances: Array) -> tuple[float, Array]:
    """Return the log-evidence and the mean weights, averaged over the sizes of the change and the noise."""
    spectrum, axes = np.linalg.eigh((design * variances) @ design.T)
    totals = CHANGE_VARIANCES * np.maximum(spectrum, 0) + NOISE_FACTORS * noise
    turned = targets @ axes
    # Each factor of ten in the noise is a tenth as likely.
    logs = -(turned**2 / totals + np.log(totals)).sum(axis=2, keepdims=True) / 2 - np.log(NOISE_FACTORS)
    evidence = float(logsumexp(logs))
    duals = (np.exp(logs - evidence) * CHANGE_VARIANCES * turned / totals).sum(axis=(0, 1))
    return evidence, variances * (axes @ duals @ design)


def _with_other_causes(
    design: Array, targets: Array, noise: float, variances: Array, n_causes: int
) -> tuple[float, Array]:
    """Add causes to a prior while each pays for its choice. Return the log of their chance, and the prior."""
    variances = variances.copy()
    causes = design[:, :n_causes]
    added, price = 0.3, np.log(n_causes)
    inverse = np.linalg.inv((design * variances) @ design.T + 2 * noise * np.eye(len(design)))
    log_prior = 0.0
    for _ in range(len(design) // 2):
        solved = inverse @ causes
        growths = 1 + added * np.vecdot(causes.T, solved.T)
        gains = (added * (targets @ solved) ** 2 / growths - np.log(growths)) / 2
        best = gains.argmax()
        if gains[best] <= price:
            break
        inverse -= added * np.outer(solved[:, best], solved[:, best]) / growths[best]
        variances[best] += added
        log_prior -= price
    return log_prior, variances


def _bumps(values: Array) -> Array:
    """Return the `(N, n_columns * n_knots)` bumps of standardised columns."""
    return np.exp(-((values[:, :, None] - KNOTS) ** 2)).reshape(len(values), -1)
