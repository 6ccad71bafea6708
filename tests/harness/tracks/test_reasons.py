"""A reason is a code with figures, also in the records that stored only its text."""

import json

import pytest

from sparse_harness import Record, evaluate, load_records

# The texts as the releases wrote them, which must never change.
STORED = {
    "latent 3 is not decodable (loss 0.034)": ("not_decodable", {"latent": 3, "loss": 0.034}),
    "latent 0 is not decodable (loss 1)": ("not_decodable", {"latent": 0, "loss": 1}),
    "latent 12 is mispredicted (loss 1.5e+02)": ("mispredicted", {"latent": 12, "loss": 150}),
    "latent 1 is mispredicted (loss 1e+30)": ("mispredicted", {"latent": 1, "loss": 1e30}),
    "40 features for 10 latents": ("wrong_size", {"n_features": 40, "n_latents": 10}),
    "nnz 383 against 80": ("too_dense", {"nnz": 383, "reference_nnz": 80}),
    "latent 3 is mixed with others (share 0.60)": ("mixed", {"latent": 3, "share": 0.6}),
    "it lacks 1 of 4 true edges": ("missing_edges", {"n_missing": 1, "reference_nnz": 4}),
    "the model has no matrices, and no steps were taken to fit them on": ("no_steps", {}),
    "the model has no transition, so only its features are scored": ("no_transition", {}),
    "the world is not linear, so only its features are scored": ("no_graph", {}),
    "a recording has no true graph": ("recording", {}),
    "error: nnz 3 against 2": (None, {}),
    "its 3rd try failed": (None, {}),
    f"latent 0 is mispredicted (loss {10**400})": (None, {}),
}


@pytest.mark.parametrize("revision", [1, 2])
def test_an_older_record_gets_its_code_as_it_is_read_and_is_written_as_it_was(
    revision, made_up, saved, folder
):
    for text, expected in STORED.items():
        path = saved(made_up("a", False, tasks=1, worlds=1, reason=text, score_revision=revision))
        (record,) = load_records(path)
        assert (record.reason_code, record.reason_figures) == expected and record.reason == text
        assert record.line() == path.read_bytes() and b"reason_" not in record.line()


def test_a_new_record_stores_the_code_and_the_figures():
    (record,) = evaluate("raw", tasks=["increment-5"], worlds=1)
    stored = json.loads(record.line())
    assert stored["reason"] == f"nnz {record.nnz} against 10" and stored["reason_code"] == "too_dense"
    assert stored["reason_figures"] == {"nnz": record.nnz, "reference_nnz": 10}


def test_a_code_needs_its_figures_unless_it_is_unknown(made_up):
    fields = made_up("a", False)[0].model_dump() | {"schema_version": 3, "reason_figures": {}}
    with pytest.raises(ValueError, match="'too_dense' needs the reason_figures"):
        Record(**fields)
    assert Record(**fields | {"reason_code": "of_a_later_release"}).reason == "nnz 30 against 10"
