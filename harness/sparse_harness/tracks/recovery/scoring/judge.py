"""Says how sparse, how accurate and how close to the truth a model is."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass
from typing import Any, NamedTuple

import numpy as np

from sparse_envs.arrays import Array
from sparse_harness.contract.ledger import StepArrays
from sparse_harness.contract.model import Model
from sparse_harness.errors import InvalidModel
from sparse_harness.tracks.decoding import Rows, decode_rowwise, dense, on_flat_rows, refuse_memory
from sparse_harness.tracks.recovery.fitting import canonical
from sparse_harness.tracks.recovery.metrics import REASONS
from sparse_harness.tracks.recovery.scoring.features import Alignment, FeatureScore, auroc
from sparse_harness.tracks.recovery.scoring.linear import Assessment, LinearAssessor
from sparse_harness.tracks.recovery.scoring.probes import Probes
from sparse_harness.tracks.recovery.scoring.transition import TransitionAssessor, assess_in_linear_world
from sparse_harness.tracks.trial import Outcome

MIN_SHARE = 0.95
# The time of a fit grows with the fourth power of the number of features.
MAX_SPARE_FEATURES = 256
# The probes whose features a picture can show.
N_SAMPLES = 8


@dataclass(frozen=True, kw_only=True)
class Score(FeatureScore):
    """The scores of one model. Those of the dynamics are None where there are none to judge.

    Attributes:
        nnz, reference_nnz: the non-zeros of the pruned model, and of the truth.
        fit_loss: as `rec_loss`, for the predicted features against the next latents.
        rollout_loss: the same after 10 steps of the model alone.
        shd: the edges missing or extra against the true graph.
        edge_precision, edge_recall: the share of the model's edges that are true, and the reverse.
        edge_auroc: how well the unpruned weights' sizes tell true edges from the rest.
        valid: the worst latent's `rec_loss` and `fit_loss` are within the tolerance.
        sparse: `valid`, with as many features as latents, and `nnz <= reference_nnz`.
        solved: `sparse`, and where the truth is unique, with every share at least 0.95 and every true edge.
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
        unique_truth: whether a sparse model must also have the true latents and edges to be solved.
    """

    tolerance: float
    unique_truth: bool


def judge(model: Model, probes: Probes, data: StepArrays, rules: Rules, rng: np.random.Generator) -> Outcome:
    """Score a model on probes. In a linear world, one without dynamics has them fitted on `data`.

    A model with a transition needs probes that were drawn for one. Both must have the model's window.

    Returns:
        The fields of a `Score`, with the code and the figures of any reason. Where there is a true graph, the
        arrays are the canonical `true_model` and `learned_model`, and `samples` of latents and features.

    Raises:
        InvalidModel: for a wrong shape, a value that is not finite, or a decoder that looks at its batch.
        ConstantLatent: if a latent never varies on the probes.
    """
    model = on_flat_rows(model, probes.inputs.shape[1])
    graph = probes.graph
    own = model.claimed_dynamics
    has_dynamics = model.transition is not None or own is not None
    is_linear = graph is not None and graph.matrices is not None
    needs_fit = is_linear and not has_dynamics
    extras = [data.observations, data.next_observations, probes.noisy_observations] if needs_fit else []
    parts = [part for part in (*extras, probes.later_observations) if part is not None]
    alignment, features, others = decode_probes(model, probes, parts, rng)
    scores = asdict(Score(**asdict(alignment.summary), fitted_by_harness=needs_fit))
    if graph is None:
        return Outcome(scores | REASONS["no_graph"].fields())
    if not (is_linear or has_dynamics):
        return Outcome(scores | REASONS["no_transition"].fields())
    with np.errstate(over="ignore", invalid="ignore"):
        if not is_linear:
            found = TransitionAssessor(model, probes, features, others[-1]).assess(rng)
        elif model.transition is not None:
            found = assess_in_linear_world(model, probes, alignment, features, others[-1])
        elif own is not None:
            found = LinearAssessor(alignment, probes).own(own, features)
        else:
            found = LinearAssessor(alignment, probes).fitted(
                others, data.inputs, rules.tolerance, rules.unique_truth
            )
    aligned = canonical.align(found.pruned, found.alignment)
    scores |= edge_scores(aligned, canonical.align(found.unpruned, found.alignment), found.truth)
    scores["rec_loss"] = float(found.alignment.rec_losses.mean())
    scores["fit_loss"] = float(found.fit_losses.mean())
    scores["rollout_loss"] = float(found.rollout_losses.mean())
    scores |= _verdict(found, rules, scores["nnz"], scores["reference_nnz"])
    if needs_fit and not len(data.inputs) and not scores["valid"]:
        scores |= REASONS["no_steps"].fields()
    arrays = {
        "true_model": found.truth,
        "learned_model": aligned,
        "samples": _samples(found.alignment, probes),
    }
    return Outcome(scores, arrays | found.arrays)


def _samples(alignment: Alignment, probes: Probes) -> Array:
    """Return `(2, N_SAMPLES, n_latents)`: the first probes' latents, and their matched features or 0."""
    latents = (probes.latents - probes.latents.mean(axis=0)) / alignment.latent_scale
    features = (alignment.features - alignment.features.mean(axis=0))[:N_SAMPLES]
    matched = np.zeros((len(features), latents.shape[1]))
    matched[:, alignment.matched_latents] = features[:, alignment.matched_features] * alignment.signs
    return np.array([latents[:N_SAMPLES], matched])


def decode_probes(
    model: Model, probes: Probes, others: Sequence[Rows], rng: np.random.Generator
) -> tuple[Alignment, Array, list[Array]]:
    """Decode the probes together with `others`, so that none can be told apart.

    Returns:
        The alignment, the probes' features, and the features of each of the others.
    """
    n_features = model.decode(probes.observations[:1]).shape[1]
    if n_features > (most := probes.latents.shape[1] + MAX_SPARE_FEATURES):
        raise InvalidModel(f"The decoder gives {n_features:,} features. This world takes at most {most:,}.")
    parts = [probes.observations, *others]
    distinct = None
    if callable(model.decoder):
        # One row for each held-out state, so that common and easy ones are not favoured.
        held_out = probes.latents[: len(probes.latents) // 2]
        distinct = rng.permutation(np.unique(held_out, axis=0, return_index=True)[1])
    decoded = dense(decode_rowwise(model, parts, rng, shuffled_rows=distinct))
    if decoded.shape[1] != n_features:
        raise InvalidModel("The decoder's number of features changes between calls. It must keep no state.")
    features, *rest = np.split(decoded, np.cumsum([len(part) for part in parts[:-1]]))
    alignment = Alignment(features, probes.latents)
    if distinct is not None:
        refuse_memory(alignment.errors(alignment.features[distinct], probes.latents[distinct]).sum(axis=1))
    return alignment, features, rest


def _verdict(found: Assessment, rules: Rules, nnz: int, reference_nnz: int) -> dict[str, Any]:
    """Return those of `valid`, `sparse` and `solved` that hold, and the first failure as the reason."""
    alignment = found.alignment
    for code, losses in (("not_decodable", alignment.rec_losses), ("mispredicted", found.fit_losses)):
        if losses.max() > rules.tolerance:
            return REASONS[code].fields(latent=int(losses.argmax()), loss=float(losses.max()))
    passed = {"valid": True}
    if (n_features := alignment.features.shape[1]) != (n_latents := len(found.fit_losses)):
        return passed | REASONS["wrong_size"].fields(n_features=n_features, n_latents=n_latents)
    if nnz > reference_nnz:
        return passed | REASONS["too_dense"].fields(nnz=nnz, reference_nnz=reference_nnz)
    passed["sparse"] = True
    if rules.unique_truth and (share := float(alignment.shares.min())) < MIN_SHARE:
        latent = int(alignment.matched_latents[alignment.shares.argmin()])
        return passed | REASONS["mixed"].fields(latent=latent, share=share)
    n_missing = canonical.count_missing(found.pruned, canonical.for_features(found.truth, alignment))
    if rules.unique_truth and n_missing:
        return passed | REASONS["missing_edges"].fields(n_missing=n_missing, reference_nnz=reference_nnz)
    return passed | {"solved": True}


def edge_scores(pruned: Array, unpruned: Array, truth: Array) -> dict[str, Any]:
    """Return `nnz`, `reference_nnz`, `shd`, `edge_precision`, `edge_recall` and `edge_auroc`.

    Args:
        pruned, unpruned: the model's canonical matrix and the same before any pruning, both aligned.
        truth: `(n_latents, n_latents + n_inputs + 1)`, whose last column, the bias, is zero.
    """
    is_edge = truth[:, :-1] != 0
    nnz = int(np.count_nonzero(pruned))
    reference_nnz = int(is_edge.sum())
    n_shared = int(np.count_nonzero(possible_edges(pruned, len(truth))[is_edge]))
    strengths = np.nan_to_num(abs(possible_edges(unpruned, len(truth))))
    # Rounding error must not order entries that are equal.
    strengths = (strengths / (strengths.max() or 1.0)).round(10)
    return {
        "nnz": nnz,
        "reference_nnz": reference_nnz,
        "shd": nnz + reference_nnz - 2 * n_shared,
        "edge_precision": n_shared / nnz if nnz else float(not reference_nnz),
        "edge_recall": n_shared / reference_nnz if reference_nnz else 1.0,
        "edge_auroc": auroc(is_edge.ravel(), strengths.ravel()),
    }


def possible_edges(aligned: Array, n_latents: int) -> Array:
    """Return an aligned model's entries that the truth could have: none of a spare feature, and no bias."""
    return np.hstack([aligned[:n_latents, :n_latents], aligned[:n_latents, len(aligned) : -1]])
