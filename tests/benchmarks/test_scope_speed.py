"""SCoPE's optimiser beside scikit-learn's, on 5,000 Mountain Car states in 200 radial basis features."""

import numpy as np
import pytest
from sklearn.decomposition import MiniBatchDictionaryLearning

from sparse_baselines import scope
from sparse_baselines._shared.values import RadialBasis
from sparse_baselines.scope.codes import Penalty, sparse_codes
from sparse_baselines.scope.objective import Factors, Objective, descent, random_start
from sparse_envs.control import DOMAINS
from sparse_harness import Problem
from sparse_harness.tracks.value.trial import on_policy_transitions

N_ATOMS = 100
# scikit-learn's atoms have norm 1 and its loss is halved. SCoPE's atoms settle near norm 4.2 here.
ALPHA = 0.1 / (2 * 4.2)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
def test_reaching_minibatch_dictionary_learnings_objective(ratio):
    states = DOMAINS["mountain-car"].sample(5_000, np.random.default_rng(0)).states[:5_000]
    features = RadialBasis.covering(states, 200, 1.0)(states)
    features = (features / np.linalg.norm(features, axis=1, keepdims=True)).astype(np.float32)
    objective = Objective(features, np.zeros(len(features)), 1e-5, Penalty(0.1))
    # Coordinate descent is the faster of its two solvers on this data.
    peer = MiniBatchDictionaryLearning(N_ATOMS, alpha=ALPHA, fit_algorithm="cd", random_state=0)

    # The peer is not timed for coding the samples, nor for the atoms' best scales.
    atoms = peer.fit(features).components_.astype(np.float64)
    codes = sparse_codes(features, atoms, Penalty(2 * ALPHA), 1_000)
    goal = objective.value(objective.rescale(Factors(codes, atoms, np.zeros(N_ATOMS))))

    def reach_goal():
        start = random_start(objective, N_ATOMS, np.random.default_rng(0))
        assert any(value <= goal for _, value in descent(objective, start))

    assert ratio(reach_goal, lambda: peer.fit(features), rounds=1) > 1


def test_a_whole_fit_of_5000_samples_and_100_atoms(benchmark):
    data = on_policy_transitions(DOMAINS["mountain-car"], 5_000, np.random.default_rng(0))
    model = benchmark.pedantic(lambda: scope.learn(Problem.from_transitions(data)), rounds=3)
    assert model.decode(data.observations[:1]).shape == (1, N_ATOMS)
