"""The one set of simulated faults from which a fit learns both its fault scores and its causes."""

from __future__ import annotations

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

import numpy as np

from ..diagnosis.fault_scores import fault_features
from ..overrides import ONE_AT_A_TIME
from ..reference.scaler import Scaler
from ..simulate.base import Simulation
from ..simulate.kinds import simulations_for
from ..simulate.simulator import Simulator
from ..table import Table

# scikit-learn's C for a fault score. It is small, since a score has more features than images.
_INVERSE_PENALTY = 0.06
_ITERATIONS = 30  # The direction of a score settles long before its length, which does not matter.


@dataclass(frozen=True)
class Simulated:
    """Raw pixel signals of the reference's images, before and after simulated faults.

    Attributes
    ----------
    simulations : dict
        The simulations that were run, in order, each with the name of its kind.
    faulty : Table
        What `Simulator.run` gave for them.
    originals : Table
        The signals of all the reference's images. The "source" column of `faulty` indexes them.
    usable : ndarray
        The indices of the originals that may be learnt from.
    """

    simulations: dict[Simulation, str]
    faulty: Table
    originals: Table
    usable: np.ndarray

    @classmethod
    def run(cls, simulator: Simulator, calibration: str, seed: int) -> Simulated:
        """Run every simulation that applies to a reference with the calibration of this name."""
        simulations = simulations_for(calibration, simulator.spec.channels)
        faulty = simulator.run(list(simulations), seed)
        return cls(simulations, faulty, simulator.originals, simulator.source[simulator.usable])


def fit_fault_weights(simulated: Simulated, scaler: Scaler, sources: np.ndarray) -> np.ndarray:
    """Learn each fault score from the simulations on the originals at the indices `sources`.

    A logistic regression tells the images before a fault from the same images after it, and so learns
    to ignore the ways in which healthy images differ.

    Returns
    -------
    weights : ndarray of shape (n_features + 1, n_scores)
        The last row holds the intercepts. A score that had no images to learn from is zero.
    """
    from sklearn.linear_model import LogisticRegression

    scored = [index for index, simulation in enumerate(simulated.simulations) if simulation.score]
    faulty = simulated.faulty
    faulty = faulty.take(np.isin(faulty["simulation"], scored) & np.isin(faulty["source"], sources))
    one_image = scaler.whiten(simulated.faulty.take([0]))
    n_features = fault_features(one_image, scaler.shape).shape[1]
    weights = np.zeros((n_features + 1, len(scored)), np.float32)
    if not len(faulty):
        return weights

    distinct, original = np.unique(faulty["source"], return_inverse=True)
    clean = simulated.originals.take(distinct)
    before = fault_features(scaler.whiten(clean), scaler.shape)
    after = fault_features(scaler.whiten(faulty), scaler.shape)
    for column, index in enumerate(scored):
        own = faulty["simulation"] == index
        if not own.any():
            continue
        features = np.vstack([before[original[own]], after[own]])
        is_faulty = np.repeat([False, True], own.sum())
        model = LogisticRegression(C=_INVERSE_PENALTY, max_iter=_ITERATIONS)
        with stopping_early():
            model.fit(features, is_faulty)
        weights[:, column] = np.append(model.coef_, model.intercept_)
    return weights


@contextmanager
def stopping_early() -> Iterator[None]:
    """Silence scikit-learn's warning about convergence, for a fit that is cut short on purpose."""
    from sklearn.exceptions import ConvergenceWarning

    with ONE_AT_A_TIME, warnings.catch_warnings():
        warnings.simplefilter("ignore", ConvergenceWarning)
        yield
