"""Trains the classifier of causes on simulated faults."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from ..diagnosis.classifier import CauseClassifier, cause_features
from ..reference.scaler import Scaler
from ..signals.families import LAYOUT, MARKS, PHASES, REGISTRATION
from ..signals.family import Shape
from ..signals.phases import register
from ..simulate.kinds import CLEAN, GEOMETRY, NO_FAULT, OBSTRUCTION, UNSURE
from ..table import Table
from .simulated import Simulated, stopping_early


class _Augmentation(NamedTuple):
    """How far the training rows stray from the simulations.

    There are `rows_per_example` of them for each simulated image. Each gets noise of up to `jitter`
    standard deviations of the reference.
    """

    rows_per_example: float
    jitter: float


# A camera's later days stray further from its reference than separate images do from theirs.
_AUGMENTATIONS = {"independent": _Augmentation(1.5, 0.5), "periods": _Augmentation(6.0, 1.5)}
_CLEAN_WEIGHT = 2  # Clean images' share of the training rows, in the units of `Simulation.weight`.
# Several small networks agree from seed to seed, where one does not.
_NETWORKS, _UNITS, _EPOCHS = 3, 64, 4
_WEIGHT_DECAY, _LEARNING_RATE, _BATCH_SIZE = 0.1, 0.008, 256
_RIDGE_PENALTY = 20.0  # For the estimates of strength.

# An obstruction is visible if it changes some cell by so much: in log amplitude, or in 32 levels.
_MIN_VISIBLE_CHANGE = 0.4
_MAX_LOG_STRETCH = 0.3  # A fault's trace is made weaker or stronger by up to this, on a log scale.
_MAX_SECOND_FAULT = 0.3  # Up to this share of another fault's trace is added.
_MOVED_SHARE = 0.25  # In this share of the faults of the whole picture, the view has moved too.
_MAX_FADING = 0.4  # With the seasons, a view matches its reference worse by up to this share.


def fit_cause_classifier(
    simulated: Simulated, scaler: Scaler, calibration: str, seed: int
) -> CauseClassifier:
    """Train a classifier on simulated faults, for a reference with the calibration of this name."""
    rng = np.random.default_rng(seed)
    augmentation = _AUGMENTATIONS[calibration]
    kinds = [CLEAN, *dict.fromkeys(simulated.kinds.values())]
    examples = _examples(simulated, kinds, scaler.shape, rng)

    count = round(augmentation.rows_per_example * len(examples))
    chosen = rng.choice(len(examples), count, p=examples["weight"] / examples["weight"].sum())
    families = [name for name in scaler.whitenings if name in examples]
    varied = _varied(
        examples, chosen, simulated.originals, kinds, families, augmentation.jitter, rng
    )

    exact, augmented = (cause_features(scaler.whiten(x), scaler.shape) for x in (examples, varied))
    features = np.vstack([exact, augmented])
    labels = np.concatenate([examples["kind"], examples["kind"][chosen]])
    hidden, output = _fit_networks(features, labels, rng)

    sizes, extents = [], []
    for index in range(len(kinds)):
        own = examples["kind"] == index
        sizes.append(_fit_strength(exact[own], examples["strength"][own]))
        extents.append(_centre_and_spread(features[labels == index]))
    return CauseClassifier(scaler.shape, kinds, hidden, output, np.array(sizes), np.array(extents))


def _examples(
    simulated: Simulated, kinds: list[str], shape: Shape, rng: np.random.Generator
) -> Table:
    """Return raw signals of faulty and of clean images, with each one's "kind" and "weight"."""
    faulty, originals = simulated.faulty, simulated.originals
    kind = np.array([kinds.index(name) for name in simulated.kinds.values()])[faulty["simulation"]]
    faulty = faulty.with_columns({"kind": kind})

    # A patch on a plain part of the picture changes nothing, and would teach that clean is obstructed.
    change = LAYOUT.named(LAYOUT.of(faulty) - LAYOUT.of(originals)[faulty["source"]], shape)
    largest = np.abs(np.hstack([change["energies"], change["means"]])).max((1, 2))
    is_patch = kind == kinds.index(OBSTRUCTION)
    least = min(_MIN_VISIBLE_CHANGE, np.median(largest[is_patch]))
    faulty = faulty.take(~is_patch | (largest >= least))

    weights = np.array([simulation.weight for simulation in simulated.kinds])
    weight = (weights / np.bincount(faulty["simulation"]))[faulty["simulation"]]
    faulty = faulty.with_columns({"weight": weight}).without(["simulation"])

    count = round(len(faulty) * _CLEAN_WEIGHT / weights.sum())
    source = np.resize(rng.permutation(simulated.usable), count)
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
    first, second = sources[: -(-len(sources) // 2)], sources[len(sources) // 2 :]
    matches = np.empty((len(examples), 4), np.float32)
    for own, other in (first, second), (second, first):
        rows = np.isin(examples["source"], own)
        template = PHASES.of(originals)[other].mean(0)
        matches[rows] = register(PHASES.of(examples)[rows], template, *shape[:2])
    return matches


def _varied(
    examples: Table,
    chosen: np.ndarray,
    originals: Table,
    kinds: list[str],
    families: list[str],
    jitter: float,
    rng: np.random.Generator,
) -> Table:
    """Vary the `chosen` examples as real faults vary: on other days, beside others, and in strength.

    A fault's trace, which is the faulty image's signals less its original's, is nearly additive. So
    this needs no more images.
    """
    count = len(chosen)
    kind = np.array(kinds)[examples["kind"]]
    is_named_fault = ~np.isin(kind, [*NO_FAULT, UNSURE])

    def uniform(low: float, high: float) -> np.ndarray:
        return rng.uniform(low, high, (count, 1)).astype(np.float32)

    stretch = np.exp(uniform(-_MAX_LOG_STRETCH, _MAX_LOG_STRETCH))
    second_fault = rng.choice(np.flatnonzero(is_named_fault), count)
    second_share = uniform(0, _MAX_SECOND_FAULT)
    second_share[kind[chosen] == CLEAN] = 0
    other_day, other_day_share = rng.integers(len(examples), size=count), uniform(-1, 1)
    noise_row, noise_level = rng.integers(len(examples), size=count), uniform(0, jitter)

    columns = {}
    for name in families:
        clean = originals[name][examples["source"]]
        trace = examples[name] - clean
        noise = rng.standard_normal(clean.shape, np.float32) * clean.std(0)
        values = clean[chosen]
        values += stretch * trace[chosen]
        values += second_share * trace[second_fault]
        values += other_day_share * (clean - clean.mean(0))[other_day]
        values += noise_level * noise[noise_row]
        columns[name] = values

    # A fault of the whole picture must be named whether or not the view has moved as well.
    columns[REGISTRATION.name] = REGISTRATION.of(examples)[chosen]
    is_everywhere = is_named_fault & ~np.isin(kind, [GEOMETRY, OBSTRUCTION])
    moved = np.flatnonzero(is_everywhere[chosen] & (rng.random(count) < _MOVED_SHARE))
    moves = rng.choice(np.flatnonzero(kind == GEOMETRY), len(moved))
    for name in MARKS.name, REGISTRATION.name:
        columns[name][moved] = examples[name][moves]
    columns[REGISTRATION.name] *= uniform(1 - _MAX_FADING, 1)
    return Table(columns)


def _fit_networks(
    features: np.ndarray, labels: np.ndarray, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """Train several networks, and return the weights of one wide network that gives their mean logits."""
    from sklearn.neural_network import MLPClassifier

    hidden, outputs, intercepts = [], [], []
    for seed in rng.integers(2**31, size=_NETWORKS).tolist():
        model = MLPClassifier(
            _UNITS,
            alpha=_WEIGHT_DECAY,
            batch_size=_BATCH_SIZE,
            learning_rate_init=_LEARNING_RATE,
            max_iter=_EPOCHS,
            random_state=seed,
        )
        with stopping_early():
            model.fit(features, labels)
        hidden.append(np.vstack([model.coefs_[0], model.intercepts_[0]]))
        outputs.append(model.coefs_[1])
        intercepts.append(model.intercepts_[1])
    output = np.vstack([*outputs, sum(intercepts)]) / _NETWORKS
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
