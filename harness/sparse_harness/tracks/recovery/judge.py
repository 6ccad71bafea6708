"""Says how sparse, how accurate and how close to the truth a model is."""

from dataclasses import asdict, dataclass, replace
from typing import NamedTuple

import numpy as np

from sparse_envs.arrays import Array, IntArray
from sparse_harness.contract.ledger import Steps
from sparse_harness.contract.model import Dynamics, Model
from sparse_harness.contract.transitions import Transitions
from sparse_harness.errors import InvalidModel
from sparse_harness.tracks.decoding import decode_rowwise, dense, refuse_memory
from sparse_harness.tracks.recovery import canonical
from sparse_harness.tracks.recovery.features import Alignment, FeatureScore
from sparse_harness.tracks.recovery.fit import fit_dynamics
from sparse_harness.tracks.recovery.probes import Probes

MIN_SHARE = 0.95
# Fitting the dynamics costs the fourth power of the number of features.
MAX_SPARE_FEATURES = 256


@dataclass(frozen=True, kw_only=True)
class Score(FeatureScore):
    """The scores of one model. Those of the dynamics are None for a world that is not linear.

    Attributes:
        nnz, reference_nnz: the non-zeros of the pruned model, and of the truth.
        fit_loss: as `rec_loss`, for the predicted features against the next latents.
        shd: the edges missing or extra against the true graph.
        valid: the worst latent's two losses are within the tolerance.
        sparse: `valid`, with as many features as latents, and `nnz <= reference_nnz`.
        solved: `sparse`, and every matched share is at least 0.95 where the truth is unique.
        reason: why the model is not `solved`, or None if it is.
        fitted_by_harness: the model came without matrices.
    """

    nnz: int | None = None
    reference_nnz: int | None = None
    fit_loss: float | None = None
    shd: int | None = None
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
        The scores, and the canonical `true_model`, `learned_model` and `observation_model`.

    Raises:
        InvalidModel: for a wrong shape, a value that is not finite, or a decoder that looks at its batch.
    """
    own, observations = model.dynamics, probes.observations
    seen = [data.observations, data.next_observations] if own is None and probes.graph is not None else []
    distinct = _distinct_held_out(probes.latents, rng) if callable(model.decoder) else None
    features, *history = _decode(model, [observations, *seen], distinct, probes.latents.shape[1], rng)
    alignment = Alignment(features, probes.latents)
    if distinct is not None:
        refuse_memory(alignment.errors(alignment.features, probes.latents)[distinct].sum(axis=1))
    result = Score(**asdict(alignment.summary()), fitted_by_harness=bool(seen))
    if probes.graph is None:
        return replace(result, reason="the world is not linear, so only its features are scored"), {}
    with np.errstate(over="ignore", invalid="ignore"):
        if own is None:
            dynamics = _fit(alignment.place(history[0]), data.inputs, alignment.place(history[1]))
        else:
            dynamics = canonical.place_dynamics(own, features, probes.inputs.shape[1], alignment)
        matrix = canonical.prune(dynamics, probes.inputs)
        regressors = np.hstack([alignment.features, probes.inputs, np.ones((len(features), 1))])
        fit_losses = alignment.losses(regressors @ matrix.T, probes.next_latents)
    truth, aligned = (
        canonical.true_matrix(*probes.graph, alignment.latent_scale),
        canonical.align(matrix, alignment),
    )
    result = replace(
        result,
        nnz=int(np.count_nonzero(matrix)),
        reference_nnz=int(np.count_nonzero(truth)),
        fit_loss=float(fit_losses.mean()),
        shd=canonical.structural_distance(aligned, truth),
    )
    result = _verdict(result, alignment, fit_losses, *rules)
    if own is None and not len(data.inputs) and not result.valid:
        result = replace(result, reason="the model has no matrices, and no steps were taken to fit them on")
    before = _observation_model(observations, probes.inputs, probes.next_observations)
    return result, {"true_model": truth, "learned_model": aligned, "observation_model": before}


def _distinct_held_out(states: Array, rng: np.random.Generator) -> IntArray:
    """Return one row for each held-out state, shuffled, so that common and easy ones are not favoured."""
    return rng.permutation(np.unique(states[: len(states) // 2], axis=0, return_index=True)[1])


def _decode(
    model: Model, parts: list[Array], shuffled_rows: IntArray | None, n_latents: int, rng: np.random.Generator
) -> list[Array]:
    """Decode the probes and the history as one batch."""
    n_features, most = model.decode(parts[0][:1]).shape[1], n_latents + MAX_SPARE_FEATURES
    if n_features > most:
        raise InvalidModel(f"The decoder gives {n_features:,} features. This world takes at most {most:,}.")
    features = dense(decode_rowwise(model, np.vstack(parts), rng, shuffled_rows=shuffled_rows))
    if features.shape[1] != n_features:
        raise InvalidModel("The decoder's number of features changes between calls. It must keep no state.")
    return np.split(features, np.cumsum([len(part) for part in parts[:-1]]))


def _fit(features: Array, inputs: Array, next_features: Array) -> Dynamics:
    n = features.shape[1]
    if not features.size:
        return Dynamics(np.zeros((n, n)), np.zeros((n, inputs.shape[1])), np.zeros(n))
    if not max(features.max(), -features.min(), next_features.max(), -next_features.min()) < 1e100:
        raise InvalidModel("The features are over 1e100 times as large on the history as on the probes.")
    return fit_dynamics(features, inputs, next_features)


def _verdict(result: Score, alignment: Alignment, fit_losses: Array, tolerance: float, unique: bool) -> Score:
    """Climb from valid to sparse to solved, and give the first failure as the reason."""
    rec_losses, shares = alignment.rec_losses, alignment.shares
    if rec_losses.max() > tolerance:
        reason = f"latent {rec_losses.argmax()} is not decodable (loss {rec_losses.max():.2g})"
        return replace(result, reason=reason)
    if fit_losses.max() > tolerance:
        return replace(
            result, reason=f"latent {fit_losses.argmax()} is mispredicted (loss {fit_losses.max():.2g})"
        )
    result = replace(result, valid=True)
    if (n_features := alignment.features.shape[1]) != len(rec_losses):
        return replace(result, reason=f"{n_features} features for {len(rec_losses)} latents")
    if (result.nnz or 0) > (result.reference_nnz or 0):
        return replace(result, reason=f"nnz {result.nnz} against {result.reference_nnz}")
    result = replace(result, sparse=True)
    if unique and shares.min() < MIN_SHARE:
        latent = alignment.matched_latents[shares.argmin()]
        return replace(result, reason=f"latent {latent} is mixed with others (share {shares.min():.2f})")
    return replace(result, solved=True)


def _observation_model(observations: Array, inputs: Array, next_observations: Array) -> Array:
    """Return the least-squares model of the undecoded observations, in canonical form."""
    scale = np.maximum(observations.std(axis=0), 1e-300)
    x = np.hstack([observations / scale, inputs])
    weights = np.linalg.lstsq(x.T @ x, x.T @ next_observations / scale, rcond=1e-12)[0].T
    return canonical.prune(Dynamics(weights[:, : len(scale)], weights[:, len(scale) :], 0 * scale), inputs)
