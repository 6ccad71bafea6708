"""The reasons that records give for a run that is not solved, and how reports put them in plain words."""

from sparse_harness.tracks.track import Fields, Wording

RECORDING_REASON = "a recording has no true graph"
_NUMBER = r"(\d+(?:\.\d+)?(?:e[+-]\d+)?|inf)"

WORDINGS = (
    Wording(
        rf"latent \d+ is not decodable \(loss {_NUMBER}\)",
        "A latent is lost",
        "its best estimate from the features has a squared error of {}",
    ),
    Wording(
        rf"latent \d+ is mispredicted \(loss {_NUMBER}\)",
        "Wrong dynamics",
        "a latent's next value is predicted with a squared error of {}",
    ),
    Wording(r"(\d+) features for (\d+) latents", "The wrong size", "{} features for {} latents"),
    Wording(r"nnz (\d+) against (\d+)", "Too dense", "{} non-zero weights, where the truth has {}"),
    Wording(
        rf"latent \d+ is mixed with others \(share {_NUMBER}\)",
        "Still mixed",
        "the worst feature has a share of only {} in its own latent",
    ),
)


def inapplicable(fields: Fields) -> tuple[str, ...]:
    """Return the scores of a run that no learner could earn on its task."""
    return ("solved", "sparse", "valid", "reason") if fields["reason"] == RECORDING_REASON else ()
