"""Says how sparse, how accurate and how close to the truth a model is."""

from dataclasses import asdict, dataclass, replace
from typing import NamedTuple

import numpy as np

from sparse_envs.arrays import Array
from sparse_harness.contract.ledger import Steps
from sparse_harness.contract.model import Model
from sparse_harness.contract.transitions import Transitions
from sparse_harness.errors import InvalidModel
from sparse_harness.tracks.decoding import decode_rowwise, dense, refuse_memory
from sparse_harness.tracks.recovery import canonical
from sparse_harness.tracks.recovery.assisted_fit import assisted_fit
from sparse_harness.tracks.recovery.edges import edge_scores
from sparse_harness.tracks.recovery.features import Alignment, FeatureScore
from sparse_harness.tracks.recovery.fit import Moments
from sparse_harness.tracks.recovery.prediction import Predictions
from sparse_harness.tracks.recovery.probes import Probes

MIN_SHARE = 0.95
# The time of a fit grows with the fourth power of the number of features.
MAX_SPARE_FEATURES = 256
# The probes whose features a picture can show.
N_SAMPLES = 8


@dataclass(frozen=True, kw_only=True)
class Score(FeatureScore):
    """The scores of one model. Those of the dynamics are None for a world that is not linear.

    Attributes:
        nnz, reference_nnz: the non-zeros of the pruned model, and of the truth.
        fit_loss: as `rec_loss`, for the predicted features against the next latents.
        rollout_loss: the same after 10 steps of the model alone.
        shd: the edges missing or extra against the true graph.
        edge_precision, edge_recall: the share of the model's edges that are true, and the reverse.
        edge_auroc: how well the unpruned weights' sizes tell true edges from the rest.
        valid: the worst latent's `rec_loss` and `fit_loss` are within the tolerance.
        sparse: `valid`, with as many features as latents, and `nnz <= reference_nnz`.
        solved: `sparse`, and every matched share is at least 0.95 where the truth is unique.
        reason: why the model is not `solved`, or None if it is.
        fitted_by_harness: the model came without matrices, so the harness fitted and pruned them.
    """

    nnz: int | None = None
    reference_nnz: int | None = None
    fit_loss: float | None = None
    rollout_loss: float | None = None
    shd: int | None = None
    edge_precision: float | None = None
    edge_recall: float | None = None
    edge_auroc: float | None = None
    valid: bool = False
    sparse: bool = False
    solved: bool = False
    reason: str | None = None
    fitted_by_harness: bool = False


class Rules(NamedTuple):
    """What a task asks of a model.

    Attributes:
        tolerance: the most that any latent's two losses may be.
        unique_truth: whether a sparse model must also be aligned with the latents to be solved.
    """

    tolerance: float
    unique_truth: bool


def judge(
    model: Model, probes: Probes, data: Transitions | Steps, rules: Rules, rng: np.random.Generator
) -> tuple[Score, dict[str, Array]]:
    """Score a model on probes, with matrices fitted on `data` if it has none.

    Returns:
        The scores and, where there is a true graph, the canonical `true_model` and `learned_model`, and
        `samples` of the latents and the features.

    Raises:
        InvalidModel: for a wrong shape, a value that is not finite, or a decoder that looks at its batch.
        ConstantLatent: if a latent never varies on the probes.
    """
    own = model.claimed_dynamics
    needs_fit = own is None and probes.graph is not None
    alignment, features, for_fit = _decode(model, probes, data if needs_fit else None, rng)
    result = Score(**asdict(alignment.summary), fitted_by_harness=needs_fit)
    if probes.graph is None:
        return replace(result, reason="the world is not linear, so only its features are scored"), {}
    truth = canonical.true_matrix(*probes.graph, alignment.latent_scale)
    predictions = Predictions(alignment, probes)
    with np.errstate(over="ignore", invalid="ignore"):
        if own is None:
            matrix, unpruned = _fit(for_fit, data.inputs, predictions, int(np.count_nonzero(truth)), rules)
        else:
            placed = canonical.place_dynamics(own, features, probes.inputs.shape[1], alignment)
            unpruned = canonical.joined(placed, probes.inputs)
            matrix = canonical.without_small(unpruned)
        fit_losses = predictions.losses(matrix)
        rollout_loss = float(predictions.rollout_losses(matrix, probes.graph).mean())
    aligned = canonical.align(matrix, alignment)
    edges = edge_scores(aligned, canonical.align(unpruned, alignment), truth)
    result = replace(result, fit_loss=float(fit_losses.mean()), rollout_loss=rollout_loss, **edges)
    result = _verdict(result, alignment, fit_losses, rules)
    if needs_fit and not len(data.inputs) and not result.valid:
        result = replace(result, reason="the model has no matrices, and no steps were taken to fit them on")
    return result, {"true_model": truth, "learned_model": aligned, "samples": _samples(alignment, probes)}


def _samples(alignment: Alignment, probes: Probes) -> Array:
    """Return `(2, N_SAMPLES, n_latents)`: the first probes' latents, and their matched features or 0."""
    latents = (probes.latents - probes.latents.mean(axis=0)) / alignment.latent_scale
    features = (alignment.features - alignment.features.mean(axis=0))[:N_SAMPLES]
    matched = np.zeros((len(features), latents.shape[1]))
    matched[:, alignment.matched_latents] = features[:, alignment.matched_features] * alignment.signs
    return np.array([latents[:N_SAMPLES], matched])


def _decode(
    model: Model, probes: Probes, data: Transitions | Steps | None, rng: np.random.Generator
) -> tuple[Alignment, Array, list[Array]]:
    """Decode the probes together with all that a fit on `data` needs, so that none can be told apart.

    Returns:
        The alignment, the probes' features, and the placed features before and after each step of `data`,
        followed by those of the noisy probes if there are any.
    """
    n_features = model.decode(probes.observations[:1]).shape[1]
    if n_features > (most := probes.latents.shape[1] + MAX_SPARE_FEATURES):
        raise InvalidModel(f"The decoder gives {n_features:,} features. This world takes at most {most:,}.")
    parts = [probes.observations]
    if data is not None:
        parts += [data.observations, data.next_observations]
        parts += [] if probes.noisy_observations is None else [probes.noisy_observations]
    distinct = None
    if callable(model.decoder):
        # One row for each held-out state, so that common and easy ones are not favoured.
        held_out = probes.latents[: len(probes.latents) // 2]
        distinct = rng.permutation(np.unique(held_out, axis=0, return_index=True)[1])
    decoded = dense(decode_rowwise(model, parts, rng, shuffled_rows=distinct))
    if decoded.shape[1] != n_features:
        raise InvalidModel("The decoder's number of features changes between calls. It must keep no state.")
    features, *others = np.split(decoded, np.cumsum([len(part) for part in parts[:-1]]))
    alignment = Alignment(features, probes.latents)
    if distinct is not None:
        refuse_memory(alignment.errors(alignment.features[distinct], probes.latents[distinct]).sum(axis=1))
    with np.errstate(over="ignore"):
        return alignment, features, [alignment.place(other) for other in others]


def _fit(
    placed: list[Array], inputs: Array, predictions: Predictions, reference_nnz: int, rules: Rules
) -> tuple[Array, Array]:
    """Return the harness's canonical matrix, and the plain least-squares one, from what `_decode` placed."""
    before, after, *noisy = placed
    alignment = predictions.alignment
    if not before.size:
        nothing = np.zeros((before.shape[1], predictions.regressors.shape[1]))
        return nothing, nothing
    if not max(max(part.max(), -part.min()) for part in placed) < 1e100:
        raise InvalidModel("The features are over 1e100 times as large on the history as on the probes.")
    fits = [Moments.of(before, inputs, after)]
    if noisy:
        covariance = np.atleast_2d(np.cov((noisy[0] - alignment.features).T))
        fits.insert(0, fits[0].without_noise(covariance))
    unpruned = canonical.joined(fits[0].full_fit(), predictions.inputs)
    if alignment.rec_losses.max() > rules.tolerance:  # No pruning could make it valid.
        return canonical.prune(fits[-1].sparse_fit(), predictions.inputs), unpruned

    def is_valid(matrix: Array) -> bool:
        return bool(predictions.losses(matrix).max() <= rules.tolerance)

    return assisted_fit(fits, predictions.regressors, reference_nnz, is_valid), unpruned


def _verdict(result: Score, alignment: Alignment, fit_losses: Array, rules: Rules) -> Score:
    """Climb from valid to sparse to solved, and give the first failure as the reason."""
    for losses, fault in ((alignment.rec_losses, "is not decodable"), (fit_losses, "is mispredicted")):
        if losses.max() > rules.tolerance:
            return replace(result, reason=f"latent {losses.argmax()} {fault} (loss {losses.max():.2g})")
    result = replace(result, valid=True)
    if (n_features := alignment.features.shape[1]) != len(fit_losses):
        return replace(result, reason=f"{n_features} features for {len(fit_losses)} latents")
    if (result.nnz or 0) > (result.reference_nnz or 0):
        return replace(result, reason=f"nnz {result.nnz} against {result.reference_nnz}")
    result = replace(result, sparse=True)
    shares = alignment.shares
    if rules.unique_truth and shares.min() < MIN_SHARE:
        latent = alignment.matched_latents[shares.argmin()]
        return replace(result, reason=f"latent {latent} is mixed with others (share {shares.min():.2f})")
    return replace(result, solved=True)
