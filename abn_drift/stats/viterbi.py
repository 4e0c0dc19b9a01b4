"""Viterbi's algorithm, for a hidden Markov model whose state seldom changes.

Staying in a state is free, and every change of state costs the same `penalty`, in log likelihood.
"""

from __future__ import annotations

from collections.abc import Iterable

import numpy as np


def forward(
    log_likelihoods: Iterable[np.ndarray], scores: np.ndarray, penalty: float
) -> tuple[np.ndarray, np.ndarray]:
    """Find the likeliest state at each of n steps, given only the steps up to it.

    Parameters
    ----------
    log_likelihoods : iterable of n ndarrays of shape (n_states,)
    scores : float ndarray of shape (n_states,)
        The log likelihood of the best path into each state, up to a constant. Start with zeros. It is
        updated in place, so that a later call can go on from where this one stops.
    penalty : float

    Returns
    -------
    states : ndarray of shape (n,)
    entered : ndarray of shape (n,)
        The step at which the best path into that state entered it, or 0 if it was there already.
    """
    states, entered = [], []
    last_change = np.zeros(len(scores), np.int64)
    leader = scores.argmax()
    for step, likelihoods in enumerate(log_likelihoods):
        scores -= scores[leader]
        # These states are better reached by a change from the leader than by staying.
        changes = scores < -penalty
        scores[changes] = -penalty
        last_change[changes] = step
        scores += likelihoods
        leader = scores.argmax()
        states.append(leader)
        entered.append(last_change[leader])
    return np.array(states, np.int64), np.array(entered, np.int64)


def best_path(log_likelihoods: Iterable[np.ndarray], n_states: int, penalty: float) -> np.ndarray:
    """Return the likeliest sequence of states given all n steps, with shape (n,)."""
    states, entered = forward(log_likelihoods, np.zeros(n_states), penalty)
    path = np.empty_like(states)
    stop = len(path)
    while stop > 0:
        start = entered[stop - 1]
        path[start:stop] = states[stop - 1]
        stop = start
    return path
