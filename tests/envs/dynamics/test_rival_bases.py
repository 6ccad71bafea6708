"""The screen's walk by shears, on models whose rivals are known by hand."""

from unittest.mock import patch

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from sparse_envs.dynamics import rival_bases
from sparse_envs.dynamics.rival_bases import has_rival

# Five latents on the edges of a complete graph: any sum of two rows has more entries than one.
PAIRS = [(i, j) for i in range(5) for j in range(i)]


def complete_graph():
    effects = np.zeros((5, len(PAIRS)))
    effects[np.transpose(PAIRS), np.arange(len(PAIRS))] = np.random.default_rng(0).uniform(1, 2, (2, 10))
    return effects


def rival_in_bandit(effects):
    return has_rival(np.zeros((len(effects),) * 2), effects, np.eye(len(effects)))


def test_a_well_spread_world_has_no_rival():
    assert not rival_in_bandit(complete_graph())


def test_one_shear_that_cancels_an_entry_is_a_rival():
    assert rival_in_bandit(np.array([[1.0, 1.0, 0.0], [0.0, 1.0, 1.0]]))


def test_a_rival_two_shears_away_is_found():
    # Any two rows share one of their three actions, so a single shear leaves four entries.
    # All three rows add up to three entries, but only if the last shared action cancels too.
    closed = np.array([[1.0, 0, -1, 1, 0, 0], [-1, 1, 0, 0, 1, 0], [0, -1, 1, 0, 0, 1]])
    opened = closed.copy()
    opened[2, 2] = 2.0
    assert rival_in_bandit(closed)
    assert not rival_in_bandit(opened)


def test_a_shear_that_diagonalises_the_state_matrix_is_a_rival():
    assert has_rival(np.array([[0.9, 0.5], [0.0, 0.2]]), np.zeros((2, 1)), np.eye(2))


@given(st.integers(0, 10**6))
def test_examining_bases_together_changes_no_answer(seed):
    rng = np.random.default_rng(seed)
    a_s = np.diag(rng.uniform(0.3, 0.9, 4)) + rng.normal(0, 0.4, (4, 4)) * (rng.random((4, 4)) < 0.2)
    a_a = rng.uniform(0.5, 2, (4, 8)) * (rng.random((4, 8)) < 0.4)
    with patch.object(rival_bases, "MAX_VISITS", 12):
        together = has_rival(a_s, a_a, np.eye(4))
        with patch.object(rival_bases, "N_TOGETHER", 1):
            assert has_rival(a_s, a_a, np.eye(4)) == together
