"""The scores of the recovery track. docs/scores.md says why they are defined so."""

from functools import partial

from pydantic import Field

from sparse_harness.contract.windows import MAX_WINDOW
from sparse_harness.tracks.metric import Count, Metric, NonNegative, Share, Tolerance, by_name
from sparse_harness.tracks.track import Fields, Options, Reason

_KINDS = (
    Reason(
        "not_decodable",
        "latent {latent} is not decodable (loss {loss:.2g})",
        "A latent is lost",
        "its best estimate from the features has a squared error of {loss:.2g}",
    ),
    Reason(
        "mispredicted",
        "latent {latent} is mispredicted (loss {loss:.2g})",
        "Wrong dynamics",
        "a latent's next value is predicted with a squared error of {loss:.2g}",
    ),
    Reason(
        "wrong_size",
        "{n_features} features for {n_latents} latents",
        "The wrong size",
        "{n_features} features for {n_latents} latents",
    ),
    Reason(
        "too_dense",
        "nnz {nnz} against {reference_nnz}",
        "Too dense",
        "{nnz} non-zero weights, where the truth has {reference_nnz}",
    ),
    Reason(
        "mixed",
        "latent {latent} is mixed with others (share {share:.2f})",
        "Still mixed",
        "the worst feature has a share of only {share:.2f} in its own latent",
    ),
    Reason(
        "missing_edges",
        "it lacks {n_missing} of {reference_nnz} true edges",
        "Edges are missing",
        "the model lacks {n_missing} of the truth's {reference_nnz}",
    ),
    Reason("no_steps", "the model has no matrices, and no steps were taken to fit them on"),
    Reason("no_transition", "the model has no transition, so only its features are scored"),
    Reason("no_graph", "the world is not linear, so only its features are scored"),
    Reason("features_only", "the task scores only the features"),
    Reason("recording", "a recording has no true graph"),
)
REASONS = {reason.code: reason for reason in _KINDS}


def spare_features(fields: Fields) -> str | None:
    """Say that a run's model has more features than latents, if its record shows that.

    Before revision 3 of the scores, only the reason of a valid model does.
    """
    n_spare = fields.get("n_spare_features")
    if n_spare is None and fields.get("reason_code") == "wrong_size":
        n_spare = fields["reason_figures"]["n_features"] - fields["reason_figures"]["n_latents"]
    return "it has more features than latents" if (n_spare or 0) > 0 else None


DEFAULT_TOLERANCE = 0.01

# Among enough features, some come close to each latent by chance, and a dense map hides in the readout.
_flattered = partial(Metric, flattered=spare_features)
_verdict = partial(Metric, type=bool, better="higher", failed=False, revised=3)
_share = partial(Metric, type=Share, better="higher", format=".2f", close=Tolerance(1e-3))
_edges = partial(_flattered, type=Count, better="lower", close=Tolerance(0, 0.02), revised=3)
_edge_share = partial(_share, close=Tolerance(0.02), revised=3, flattered=spare_features)
_loss = partial(_flattered, type=NonNegative, better="lower", close=Tolerance(1e-6, 0.01), revised=3)
_return = partial(Metric, type=float, close=Tolerance(1e-3, 0.01))

METRICS = by_name(
    _verdict(
        name="solved",
        meaning="The model is accurate and sparse, it has every true edge, and each feature stands for one "
        "latent, whose share of that feature is at least 0.95. A game has no unique truth, so there an "
        "accurate and sparse model is solved, whatever its features are.",
    ),
    _verdict(
        name="sparse",
        meaning="The model is valid, with one feature for each latent and no more weights than the truth.",
    ),
    _verdict(
        name="valid",
        meaning="Every latent can be read from the features, and predicted, within the task's tolerance.",
        flattered=spare_features,
    ),
    Metric(name="reason", meaning="Why the run is not solved.", type=str, close=None, revised=3),
    _share(
        name="recovery",
        meaning="The mean share of each feature in its own latent, from 0 to 1. A missing or spare feature "
        "counts as 0.",
        failed=0.0,
    ),
    _share(
        name="mcc",
        meaning="The mean absolute correlation of matched features and latents.",
        failed=0.0,
        flattered=spare_features,
    ),
    _share(
        name="rank_recovery",
        meaning="The recovery of the ranks, which accepts any monotone map of each latent.",
        failed=0.0,
        revised=3,
    ),
    _share(
        name="rank_mcc",
        meaning="The mcc of the ranks.",
        failed=0.0,
        revised=3,
        flattered=spare_features,
    ),
    _share(
        name="r2",
        meaning="The mean share of a latent's variance that a linear map of the features explains, on "
        "held-out rows. It accepts any linear mixture of the latents.",
        failed=0.0,
        flattered=spare_features,
    ),
    _share(
        name="disentanglement",
        meaning="The D of DCI: how nearly each feature matters to only one latent in that linear map.",
        failed=0.0,
        flattered=spare_features,
        close=Tolerance(0.02),
    ),
    _share(
        name="completeness",
        meaning="The C of DCI: how nearly each latent needs only one feature in that linear map.",
        failed=0.0,
        flattered=spare_features,
        close=Tolerance(0.02),
    ),
    Metric(
        name="n_spare_features",
        meaning="How many more features the model has than there are latents. Such a model is not ranked by "
        "a score that they flatter, such as mcc.",
        type=Count,
    ),
    _edges(name="nnz", meaning="The number of non-zero weights in the pruned model."),
    Metric(name="reference_nnz", meaning="The number of non-zero weights in the truth.", type=Count),
    _edges(
        name="shd", meaning="The structural Hamming distance: the number of edges that are missing or extra."
    ),
    _edge_share(name="edge_precision", meaning="The share of the pruned model's edges that are true."),
    _edge_share(name="edge_recall", meaning="The share of the true edges that the pruned model has."),
    _edge_share(
        name="edge_auroc",
        meaning="The chance that a true edge has a larger weight than a false one, before any pruning.",
    ),
    _loss(name="rec_loss", meaning="The squared error of latents that are read from the features."),
    _loss(name="fit_loss", meaning="The squared error of next latents that the pruned model predicts."),
    _loss(name="rollout_loss", meaning="The fit_loss after 10 steps of the model alone."),
    Metric(
        name="fitted_by_harness",
        meaning="The model came without matrices, so the harness fitted and pruned them.",
        type=bool,
    ),
    _return(name="eval_return", meaning="The mean return of the model's policy.", better="higher"),
    _return(name="random_return", meaning="The mean return of uniform play."),
)


class RecoveryOptions(Options):
    """What a task of this track may set.

    Attributes:
        tolerance: the most that any latent's two losses may be.
        window: the most frames that a decoder may read.
        hide_n_latents: whether the learner must find the number of latents itself.
        unique_truth: whether a sparse model must also be aligned with the latents to be solved.
    """

    tolerance: float = Field(default=DEFAULT_TOLERANCE, gt=0, lt=1)
    window: int = Field(default=1, ge=1, le=MAX_WINDOW)
    hide_n_latents: bool = False
    unique_truth: bool = True
