"""Trains the classifier of causes on simulated faults."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from ..diagnosis.classifier import CauseClassifier, cause_features
from ..reference.scaler import Scaler
from ..signals.families import LAYOUT, PHASES, REGISTRATION
from ..signals.family import Shape
from ..signals.phases import register
from ..simulate.kinds import CLEAN, OBSTRUCTION
from ..table import Table
from .augmentation import Augmenter
from .simulated import Simulated, stopping_early


class _Plan(NamedTuple):
    """How the classifier is trained.

    Each simulated image gives `rows_per_example` varied rows, with noise of up to `jitter` standard
    deviations of the reference. Those rows train a number of `networks`, each with one hidden layer of
    `units`.
    """

    rows_per_example: float
    jitter: float
    networks: int
    units: int
    learning_rate: float
    weight_decay: float


# A camera's later days stray far further from its reference than separate images do from theirs, and
# its weather must be told from faults. So it gets more rows, more noise and more weight decay. It also
# gets several networks, since so far from their rows they agree from seed to seed only on average.
_PLANS = {
    "independent": _Plan(
        2.25, jitter=0.5, networks=1, units=128, learning_rate=0.01, weight_decay=0.15
    ),
    "periods": _Plan(20, jitter=1.2, networks=3, units=64, learning_rate=0.005, weight_decay=0.3),
}
_MAX_VARIED_ROWS = 38_000  # It bounds the time and the memory that a large reference takes.
_CLEAN_WEIGHT = 2  # Clean images' share of the varied rows, in the units of `Simulation.weight`.
# Clean examples need no simulation, and the faintest faults differ from them only slightly. So they
# are more than their weight calls for: the faulty ones outnumber them by as little as this factor.
_FAULTY_PER_CLEAN = 3
_BATCH_SIZE = 256
_EPOCHS = 2
# One more epoch follows at this share of the learning rate, which damps the steps' noise.
_SETTLING = 0.2
_CHUNK_ROWS = 512  # This many rows are varied at a time, since they fit a core's own cache.
_MAX_EXTENT_ROWS = 1500  # This many rows of a kind are enough to find its centre and its spread.
_RIDGE_PENALTY = 20.0  # For the estimates of strength.

# An obstruction is visible if it changes some cell by this much, in log amplitude or in units of 32 levels.
_MIN_VISIBLE_CHANGE = 0.4


def fit_cause_classifier(
    simulated: Simulated, scaler: Scaler, calibration: str, seed: int
) -> CauseClassifier:
    """Train a classifier on simulated faults, for a reference with the calibration of this name."""
    rng = np.random.default_rng(seed)
    plan = _PLANS[calibration]
    kinds = [CLEAN, *dict.fromkeys(simulated.simulations.values())]
    examples = _examples(simulated, kinds, scaler.shape, rng)

    whitened = scaler.whiten(examples)
    names = np.array(kinds)[examples["kind"]]
    augmenter = Augmenter(whitened, simulated.originals, names, scaler, rng)
    count = min(round(plan.rows_per_example * len(examples)), _MAX_VARIED_ROWS)
    chosen = rng.choice(len(examples), count, p=examples["weight"] / examples["weight"].sum())

    # The rows to train on are the examples as they were simulated, and then the varied ones.
    exact = cause_features(whitened, scaler.shape)
    features = np.empty((len(exact) + count, exact.shape[1]), np.float32)
    features[: len(exact)] = exact
    for start in range(0, count, _CHUNK_ROWS):
        chunk = slice(start, start + _CHUNK_ROWS)
        varied = augmenter.vary(chosen[chunk], plan.jitter)
        features[len(exact) :][chunk] = cause_features(varied, scaler.shape)
    labels = np.concatenate([examples["kind"], examples["kind"][chosen]])
    hidden, output = _fit_networks(features, labels, plan, rng)

    sizes, extents = [], []
    for index in range(len(kinds)):
        own = examples["kind"] == index
        sizes.append(_fit_strength(exact[own], examples["strength"][own]))
        rows = np.flatnonzero(labels == index)
        step = math.ceil(len(rows) / _MAX_EXTENT_ROWS)
        extents.append(_centre_and_spread(features[rows[::step]]))
    return CauseClassifier(scaler.shape, kinds, hidden, output, np.array(sizes), np.array(extents))


def _examples(
    simulated: Simulated, kinds: list[str], shape: Shape, rng: np.random.Generator
) -> Table:
    """Return raw signals of faulty and of clean images, with each one's "kind" and "weight"."""
    faulty, originals = simulated.faulty, simulated.originals
    kind_of_simulation = np.array([kinds.index(name) for name in simulated.simulations.values()])
    kind = kind_of_simulation[faulty["simulation"]]
    faulty = faulty.with_columns({"kind": kind})

    # A patch on a plain part of the picture changes nothing, and would teach that clean is obstructed.
    change = LAYOUT.named(LAYOUT.of(faulty) - LAYOUT.of(originals)[faulty["source"]], shape)
    largest = np.abs(np.hstack([change["energies"], change["means"]])).max((1, 2))
    is_patch = kind == kinds.index(OBSTRUCTION)
    least = min(_MIN_VISIBLE_CHANGE, np.median(largest[is_patch]))
    faulty = faulty.take(~is_patch | (largest >= least))

    # The images of each simulation share its weight.
    weights = np.array([simulation.weight for simulation in simulated.simulations])
    weight = (weights / np.bincount(faulty["simulation"]))[faulty["simulation"]]
    faulty = faulty.with_columns({"weight": weight}).without(["simulation"])

    source = rng.permutation(simulated.usable)[: len(faulty) // _FAULTY_PER_CLEAN]
    count = len(source)
    clean = originals.take(source).with_columns(
        {
            "kind": np.full(count, kinds.index(CLEAN)),
            "strength": np.ones(count),
            "source": source,
            "weight": np.full(count, _CLEAN_WEIGHT / count),
        }
    )
    examples = Table.concatenate([faulty, clean])
    return examples.with_columns({REGISTRATION.name: _registered(examples, originals, shape)})


def _registered(examples: Table, originals: Table, shape: Shape) -> np.ndarray:
    """Register each example against the half of the reference that does not hold its original.

    A picture would match a mean that holds it too well.
    """
    sources = np.unique(examples["source"])
    # With an odd number, both halves hold the middle one. So neither is ever empty.
    first, second = sources[: math.ceil(len(sources) / 2)], sources[len(sources) // 2 :]
    matches = np.empty((len(examples), 4), np.float32)
    for own, other in (first, second), (second, first):
        rows = np.isin(examples["source"], own)
        template = PHASES.of(originals)[other].mean(0)
        matches[rows] = register(PHASES.of(examples)[rows], template, *shape[:2])
    return matches


def _fit_networks(
    features: np.ndarray, labels: np.ndarray, plan: _Plan, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """Train the plan's networks, and return the weights of a single one that gives their mean logits."""
    from sklearn.neural_network import MLPClassifier

    hidden, outputs, intercepts = [], [], []
    for seed in rng.integers(2**31, size=plan.networks).tolist():
        model = MLPClassifier(
            plan.units,
            alpha=plan.weight_decay,
            batch_size=_BATCH_SIZE,
            learning_rate_init=plan.learning_rate,
            max_iter=_EPOCHS,
            random_state=np.random.RandomState(seed),
            warm_start=True,
        )
        with stopping_early():
            model.fit(features, labels)
            model.set_params(learning_rate_init=_SETTLING * plan.learning_rate, max_iter=1)
            model.fit(features, labels)
        hidden.append(np.vstack([model.coefs_[0], model.intercepts_[0]]))
        outputs.append(model.coefs_[1])
        intercepts.append(model.intercepts_[1])
    output = np.vstack([*outputs, sum(intercepts)]) / plan.networks
    return np.hstack(hidden, dtype=np.float32), output.astype(np.float32)


def _fit_strength(features: np.ndarray, strengths: np.ndarray) -> np.ndarray:
    """Return the slopes, and last the intercept, of a linear estimate of the log strength."""
    from sklearn.linear_model import Ridge

    model = Ridge(_RIDGE_PENALTY).fit(features, np.log(strengths))
    return np.append(model.coef_, model.intercept_).astype(np.float32)


def _centre_and_spread(features: np.ndarray) -> np.ndarray:
    """Return the mean, and spreads that put 99% of the rows within a root mean square of 1."""
    centre = features.mean(0)
    spread = features.std(0) + 0.1
    squared_distances = np.square((features - centre) / spread).mean(1)
    return np.array([centre, spread * np.sqrt(np.quantile(squared_distances, 0.99))])
