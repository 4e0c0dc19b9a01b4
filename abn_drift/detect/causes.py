"""A small classifier that tells faults apart by an image's pixel signals."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from scipy.special import logsumexp

from ..signals.families import Shape
from ..table import Table
from .fault_kinds import CAUSES
from .faults import cause_features, stopping_early
from .scaling import Scaling
from .simulation import Simulator

_REACH = 1.25
_EXAMPLES, _VALUES, _GROUP = 720, 16_000_000, 12


@dataclass(frozen=True)
class Causes:
    """A two-layer perceptron over `kinds`, and for each a linear estimate of its log strength.

    It is fitted while the reference's images are at hand, since none is kept. No test uses it.
    `extents` holds the centre and the reach of each kind's simulations.
    """

    shape: Shape
    kinds: list[str]
    hidden: np.ndarray
    output: np.ndarray
    sizes: np.ndarray
    extents: np.ndarray

    @classmethod
    def fit(cls, simulator: Simulator, scaling: Scaling, seed: int) -> Causes:
        from sklearn.neural_network import MLPClassifier

        kinds = [kind for kind in CAUSES if kind.least_channels <= scaling.shape[2]]
        simulated = simulator.run([kinds[0], *kinds], _EXAMPLES, _VALUES, _GROUP, seed, late=0.5)
        x = cause_features(scaling.whiten(simulated), scaling.shape)
        y = np.maximum(simulated["kind"] - 1, 0)  # Clean images come twice as often.
        model = MLPClassifier(
            96, alpha=0.1, batch_size=128, learning_rate_init=3e-3, max_iter=15, random_state=seed
        )
        with stopping_early():
            model.fit(x, y)
        hidden, output = (
            np.vstack(pair).astype(np.float32) for pair in zip(model.coefs_, model.intercepts_)
        )
        each = [(x[y == i], np.log(simulated["strength"][y == i])) for i in range(len(kinds))]
        return cls(
            scaling.shape,
            [kind.name for kind in kinds],
            hidden,
            output,
            np.array([_ridge(*examples) for examples in each]),
            np.array([_extent(rows) for rows, _ in each]),
        )

    def log_chances(self, scaled: Table) -> np.ndarray:
        """Each image's log probability of each kind."""
        hidden = np.maximum(_affine(cause_features(scaled, self.shape), self.hidden), 0)
        logits = _affine(hidden, self.output)
        return logits - logsumexp(logits, 1, keepdims=True)

    def strength(self, scaled: Table, kind: str) -> float:
        sizes = _affine(cause_features(scaled, self.shape), self.sizes[self.kinds.index(kind)])
        return float(np.exp(np.median(sizes)))

    def fits(self, scaled: Table, kind: str) -> bool:
        """Whether these images lie anywhere near the simulations of a kind."""
        centre, reach = self.extents[self.kinds.index(kind)]
        apart = np.square((cause_features(scaled, self.shape) - centre) / reach).mean(1)
        return bool(np.median(apart) < _REACH**2)


def _extent(x: np.ndarray) -> np.ndarray:
    """The centre, and spreads that put 99% of the examples within a root mean square of 1."""
    centre, spread = x.mean(0), x.std(0) + 0.1
    return np.array(
        [centre, spread * np.quantile(np.square((x - centre) / spread).mean(1), 0.99) ** 0.5]
    )


def _affine(x: np.ndarray, weights: np.ndarray) -> np.ndarray:
    return x @ weights[:-1] + weights[-1]


def _ridge(x: np.ndarray, y: np.ndarray) -> np.ndarray:
    centred = x - x.mean(0)
    slopes = np.linalg.solve(
        centred.T @ centred + 20 * np.eye(x.shape[1]), centred.T @ (y - y.mean())
    )
    return np.append(slopes, y.mean() - x.mean(0) @ slopes).astype(np.float32)
