"""`r2`, `disentanglement` and `completeness`, on cases that are worked by hand."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from sparse_harness import evaluate, score_features

A, B, C, NOISE = np.random.default_rng(0).normal(size=(4, 40_000))
# One minus the entropy, in bits, of the weights 3/4 and 1/4.
THREE_TO_ONE = 1 + 0.75 * np.log2(0.75) + 0.25 * np.log2(0.25)


@pytest.mark.parametrize(
    ("features", "latents", "expected"),
    [
        pytest.param([-3 * B + 1, A], [A, B], (1, 1, 1), id="the truth"),
        pytest.param([A + B, A - B], [A, B], (1, 0, 0), id="turned by 45 degrees"),
        pytest.param([3 * A + B, A - 3 * B], [A, B], (1, THREE_TO_ONE, THREE_TO_ONE), id="turned less"),
        pytest.param([A + NOISE, B], [A, B], (0.75, 1, 1), id="half of one feature is noise"),
        pytest.param([A], [A, B], (0.5, 1, 0.5), id="a latent is missing"),
        pytest.param([A, B, NOISE], [A, B], (1, 1, 1), id="a feature is idle"),
        # The first latent rests on two of three features, so it has 1 - log3(2).
        pytest.param([A, B, C], [A + B, C], (1, 1, 1 - np.log(2) / np.log(3) / 2), id="a latent is split"),
        pytest.param([NOISE, C], [A, B], (0, 0, 0), id="nothing is found"),
    ],
)
def test_a_case(features, latents, expected):
    result = score_features(np.column_stack(features), np.column_stack(latents))
    assert (result.r2, result.disentanglement, result.completeness) == pytest.approx(expected, abs=0.01)


@given(st.integers(0, 10**6))
def test_r2_is_alike_in_every_basis_and_dci_under_every_scale(seed):
    rng = np.random.default_rng(seed)
    latents = rng.normal(size=(300, 3))
    features = latents @ rng.normal(size=(3, 3)) + rng.normal(size=(300, 3))
    maps = np.eye(3), rng.normal(size=(3, 3)), np.diag([-1e3, 1, 1e-3])[::-1]
    plain, mixed, scaled = (score_features(features @ each + 5, latents) for each in maps)
    assert mixed.r2 == pytest.approx(plain.r2)
    assert (scaled.disentanglement, scaled.completeness) == pytest.approx(
        (plain.disentanglement, plain.completeness)
    )


def test_records_hold_them():
    (record,) = evaluate("pca", tasks=["linear-10"], worlds=1)
    assert (
        record.r2 == pytest.approx(1) and 0 < record.disentanglement < 0.5 and 0 < record.completeness < 0.5
    )
