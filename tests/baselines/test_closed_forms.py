import pytest

from sparse_baselines import action_inverse, eigenbasis
from sparse_harness.running.evaluate import run_here


@pytest.mark.parametrize("worlds", [range(3), pytest.param(range(3, 20), marks=pytest.mark.slow)], ids=str)
@pytest.mark.parametrize(
    ("learner", "task"),
    [(action_inverse, "increment-5"), (action_inverse, "increment-noisy-20"), (eigenbasis, "passive-10")],
)
def test_a_closed_form_solves_its_own_case(learner, task, worlds):
    assert {run_here(learner.learn, task, world, "public").scores["reason"] for world in worlds} == {None}


def test_the_eigenbasis_of_a_graph_is_sparser_than_the_truth_but_wrong():
    scores = run_here(eigenbasis.learn, "passive-graph-10").scores
    assert scores["nnz"] < scores["reference_nnz"] and not scores["solved"]
