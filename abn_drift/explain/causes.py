"""A small classifier that tells faults apart by an image's pixel signals."""

from __future__ import annotations

import warnings
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.special import logsumexp

from ..images.spool import Spool
from ..signals.extractor import Extractor
from ..signals.pixels import Grids
from ..signals.table import Signals
from .simulation import CLEAN, LOOKS, simulate

_REACH = 1.25
_EXAMPLES, _VALUES, _GROUP = 720, 8_000_000, 12


@dataclass(frozen=True)
class Causes:
    """A two-layer perceptron over `looks`, and for each look a linear estimate of its log strength.

    It is fitted while the reference's images are at hand, since none is kept. No test uses it.
    """

    looks: list[str]
    hidden: np.ndarray
    output: np.ndarray
    sizes: np.ndarray
    clouds: np.ndarray

    @classmethod
    def fit(cls, extractor: Extractor, spool: Spool, indices: np.ndarray, seed: int) -> Causes:
        from sklearn.exceptions import ConvergenceWarning
        from sklearn.neural_network import MLPClassifier

        rng, spec = np.random.default_rng(seed), extractor.spec
        keys = ["pixels", "detail"] if spec.detail else ["pixels"]
        looks = [look for look in LOOKS if look != "colour" or spec.form.channels > 1]
        values = sum(spool.take([0], key).size for key in keys)
        examples = max(min(_EXAMPLES, _VALUES // values, 2 * len(indices)), 48)
        group = min(examples // 16, _GROUP)  # Images that share one strength.
        rows, labels, strengths = [], [], []
        for look in [CLEAN, *looks] * (examples // group):
            chosen = rng.choice(indices, group)
            views, strength = simulate(
                look, {key: spool.take(chosen, key) for key in keys}, spec, rng
            )
            rows.append(_features(extractor, extractor.whiten(extractor.measure_pixels(views))))
            labels += [looks.index(look)] * group
            strengths += [np.log(strength)] * group
        x, y, sizes = np.concatenate(rows), np.array(labels), np.array(strengths)
        model = MLPClassifier(
            96, alpha=0.1, batch_size=128, learning_rate_init=3e-3, max_iter=15, random_state=seed
        )
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", ConvergenceWarning)
            model.fit(x, y)
        hidden, output = (
            np.vstack(pair).astype(np.float32) for pair in zip(model.coefs_, model.intercepts_)
        )
        each = [(x[y == i], sizes[y == i]) for i in range(len(looks))]
        slopes = np.array([_ridge(*examples) for examples in each])
        return cls(looks, hidden, output, slopes, np.array([_cloud(rows) for rows, _ in each]))

    def log_chances(self, extractor: Extractor, signals: Signals) -> np.ndarray:
        """Each image's log probability of each look."""
        logits = _affine(
            np.maximum(_affine(_features(extractor, signals), self.hidden), 0), self.output
        )
        return logits - logsumexp(logits, 1, keepdims=True)

    def strangeness(self, extractor: Extractor, signals: Signals) -> np.ndarray:
        """What ranks images: the odds of a known fault, and the outlier score for any other."""
        chances = self.log_chances(extractor, signals)
        odds = logsumexp(chances[:, 1:], 1) - chances[:, 0]
        return odds + 3 * signals["score"] if extractor.score_scale else odds

    def strength(self, extractor: Extractor, signals: Signals, look: str) -> float:
        return float(
            np.exp(
                np.median(
                    _affine(_features(extractor, signals), self.sizes[self.looks.index(look)])
                )
            )
        )

    def fits(self, extractor: Extractor, signals: Signals, look: str) -> bool:
        """Whether these images lie anywhere near the simulations of a look."""
        centre, reach = self.clouds[self.looks.index(look)]
        return bool(
            np.median(np.square((_features(extractor, signals) - centre) / reach).mean(1))
            < _REACH**2
        )


def _cloud(x: np.ndarray) -> np.ndarray:
    """The centre, and spreads that put 99% of the examples within a root mean square of 1."""
    centre, spread = x.mean(0), x.std(0) + 0.1
    return np.array(
        [centre, spread * np.quantile(np.square((x - centre) / spread).mean(1), 0.99) ** 0.5]
    )


def _features(extractor: Extractor, columns: Any) -> np.ndarray:
    """Cells enter by their extremes, so that a patch looks the same wherever it lies."""
    lines, *cells = Grids.of(*extractor.spec.size).split(columns["layout"])
    extremes = [
        np.sort(part)[:, np.clip([0, 1, 3, -4, -2, -1], -part.shape[1], part.shape[1] - 1)]
        for part in cells
    ]
    names = ["spectrum", "tone", "detail"] if extractor.spec.detail else ["spectrum", "tone"]
    return np.arcsinh(np.hstack([*(columns[name] for name in names), lines, *extremes]) / 2)


def _affine(x: np.ndarray, weights: np.ndarray) -> np.ndarray:
    return x @ weights[:-1] + weights[-1]


def _ridge(x: np.ndarray, y: np.ndarray) -> np.ndarray:
    centred = x - x.mean(0)
    slopes = np.linalg.solve(
        centred.T @ centred + 20 * np.eye(x.shape[1]), centred.T @ (y - y.mean())
    )
    return np.append(slopes, y.mean() - x.mean(0) @ slopes).astype(np.float32)
