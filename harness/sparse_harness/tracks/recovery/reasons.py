"""The reasons that records give for a run that is not solved, and how reports put them in plain words."""

from sparse_harness.tracks.track import Fields, Reason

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
