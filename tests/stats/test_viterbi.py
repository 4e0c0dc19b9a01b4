from itertools import product

import numpy as np
import pytest

from abn_drift.stats import viterbi

PENALTY = 1.5


def best_by_enumeration(log_likelihoods):
    n, n_states = log_likelihoods.shape
    paths = np.array(list(product(range(n_states), repeat=n)))
    n_changes = np.count_nonzero(np.diff(paths), axis=1)
    totals = log_likelihoods[np.arange(n), paths].sum(1) - PENALTY * n_changes
    return paths[totals.argmax()]


@pytest.mark.parametrize("seed", range(5))
def test_the_best_path_is_the_best_of_all_paths(seed):
    log_likelihoods = np.random.default_rng(seed).normal(0, 2, (7, 3))
    found = viterbi.best_path(log_likelihoods, 3, PENALTY)
    np.testing.assert_array_equal(found, best_by_enumeration(log_likelihoods))


def test_the_forward_pass_gives_the_end_of_the_best_path_so_far():
    log_likelihoods = np.random.default_rng(0).normal(0, 2, (7, 3))
    states, _ = viterbi.forward(log_likelihoods, np.zeros(3), PENALTY)
    assert states.tolist() == [best_by_enumeration(log_likelihoods[:n])[-1] for n in range(1, 8)]
