"""The reasons that records give for a run that is not solved, and how reports put them in plain words."""

import re

from sparse_harness.tracks.track import Fields, Wording

RECORDING_REASON = "a recording has no true graph"
_NUMBER = r"(\d+(?:\.\d+)?(?:e[+-]\d+)?|inf)"
_WRONG_SIZE = r"(\d+) features for (\d+) latents"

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
    Wording(_WRONG_SIZE, "The wrong size", "{} features for {} latents"),
    Wording(r"nnz (\d+) against (\d+)", "Too dense", "{} non-zero weights, where the truth has {}"),
    Wording(
        rf"latent \d+ is mixed with others \(share {_NUMBER}\)",
        "Still mixed",
        "the worst feature has a share of only {} in its own latent",
    ),
    Wording(
        r"it lacks (\d+) of (\d+) true edges", "Edges are missing", "the model lacks {} of the truth's {}"
    ),
)


def spare_features(fields: Fields) -> str | None:
    """Say that a run's model has more features than latents, if its record shows that.

    Before revision 3 of the scores, only the `reason` of a valid model does.
    """
    n_spare = fields.get("n_spare_features")
    if n_spare is None and (sizes := re.fullmatch(_WRONG_SIZE, fields.get("reason") or "")):
        n_spare = int(sizes[1]) - int(sizes[2])
    return "it has more features than latents" if (n_spare or 0) > 0 else None


def inapplicable(fields: Fields) -> tuple[str, ...]:
    """Return the scores of a run that no learner could earn on its task."""
    return ("solved", "sparse", "valid", "reason") if fields["reason"] == RECORDING_REASON else ()
