"""A small classifier that tells faults, and what is no fault, apart by an image's pixel signals."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.special import logsumexp

from ..reference.scaler import Scaler
from ..signals.families import LAYOUT, MARKS, PHASES, REGISTRATION, Shape
from ..signals.phases import register
from ..simulate.kinds import CLEAN, GEOMETRY, NO_FAULT, OBSTRUCTION, UNSURE, FaultKind, causes
from ..simulate.simulator import Simulator
from ..table import Table
from .fault_scores import fault_features, stopping_early


class _Plan(NamedTuple):
    """For each kind, its `examples` in groups of one strength. Each has `variants`, which stray from it
    by up to `jitter` standard deviations.
    """

    examples: int
    group: int
    variants: int
    jitter: float


_REACH = 1.25
_VALUES = 42_000_000  # The most pixel values that are simulated for one kind.
# The rest did best on images and days that were set aside for the design.
_SEPARATE, _FEED = _Plan(480, 8, 3, 0.5), _Plan(240, 4, 8, 1.5)
# Several small networks agree from seed to seed; one does not.
_NETWORKS, _UNITS, _EPOCHS = 3, 64, 5
_VISIBLE = 0.4  # An obstruction must change some cell by so much, in log amplitude or 32 levels.
_STRETCH, _SECOND_FAULT, _MOVED_TOO, _FADING = 0.3, 0.3, 0.25, 0.4


@dataclass(frozen=True)
class CauseClassifier:
    """A two-layer perceptron over `kinds`, and for each a linear estimate of its log strength.

    It is fitted while the reference's images are at hand, since none is kept. No p-value rests on it.
    `extents` holds the centre and the reach of each kind's simulations.
    """

    shape: Shape
    kinds: list[str]
    hidden: np.ndarray
    output: np.ndarray
    sizes: np.ndarray
    extents: np.ndarray

    @classmethod
    def fit(
        cls, simulator: Simulator, raw: Table, scaling: Scaler, is_feed: bool, seed: int
    ) -> CauseClassifier:
        """`raw` holds the pixel signals of the images that the simulator's sources index."""
        from sklearn.neural_network import MLPClassifier

        rng, plan = np.random.default_rng(seed), _FEED if is_feed else _SEPARATE
        kinds, examples = _examples(simulator, raw, causes(is_feed), plan, rng)
        variants = _variants(examples, raw, kinds, list(scaling.whitenings), plan, rng)
        x = np.vstack([_features(scaling.whiten(v), scaling.shape) for v in (examples, *variants)])
        y, layers = np.tile(examples["kind"], 1 + plan.variants), []
        for state in rng.integers(2**31, size=_NETWORKS).tolist():
            options = {"learning_rate_init": 3e-3, "max_iter": _EPOCHS, "random_state": state}
            model = MLPClassifier(_UNITS, alpha=0.03, batch_size=256, **options)
            with stopping_early():
                model.fit(x, y)
            layers.append([np.vstack(pair) for pair in zip(model.coefs_, model.intercepts_)])
        # Side by side they are one network, whose logits are their mean.
        hidden, outputs = zip(*layers)
        output = np.vstack([*(w[:-1] for w in outputs), sum(w[-1] for w in outputs)]) / _NETWORKS
        own = [np.flatnonzero(examples["kind"] == i) for i in range(len(kinds))]
        return cls(
            scaling.shape,
            kinds,
            np.hstack(hidden, dtype=np.float32),
            output.astype(np.float32),
            np.array([_ridge(x[rows], np.log(examples["strength"][rows])) for rows in own]),
            np.array([_extent(x[y == i]) for i in range(len(kinds))]),
        )

    def _inputs(self, scaled: Table) -> np.ndarray:
        """Format 1's classifier knows only the first of them."""
        return _features(scaled, self.shape)[:, : len(self.hidden) - 1]

    def log_chances(self, scaled: Table) -> np.ndarray:
        """Each image's log probability of each kind."""
        logits = _affine(np.maximum(_affine(self._inputs(scaled), self.hidden), 0), self.output)
        return logits - logsumexp(logits, 1, keepdims=True)

    def unclean_odds(self, scaled: Table) -> np.ndarray:
        """Each image's log odds of any kind but the first, which is clean."""
        logs = self.log_chances(scaled)
        return logsumexp(logs[:, 1:], 1) - logs[:, 0]

    def strength(self, scaled: Table, kind: str) -> float:
        sizes = _affine(self._inputs(scaled), self.sizes[self.kinds.index(kind)])
        return float(np.exp(np.median(sizes)))

    def fits(self, scaled: Table, kind: str) -> bool:
        """Whether these images lie anywhere near the simulations of a kind."""
        centre, reach = self.extents[self.kinds.index(kind)]
        apart = np.square((self._inputs(scaled) - centre) / reach).mean(1)
        return bool(np.median(apart) < _REACH**2)


def _features(scaled: Table, shape: Shape) -> np.ndarray:
    parts = [fault_features(scaled, shape)]
    if REGISTRATION.name in scaled:
        in_place, best = REGISTRATION.of(scaled)[:, :2].T
        parts.append(10 * np.column_stack([in_place - 0.3, best - 0.3, best - in_place]))
    return np.hstack(parts, dtype=np.float32)


def _examples(
    simulator: Simulator, raw: Table, listed: list[FaultKind], plan: _Plan, rng: np.random.Generator
) -> tuple[list[str], Table]:
    """The kinds, and raw signals of each with their "kind", "strength", "source" and registration."""
    listed = [kind for kind in listed if kind.least_channels <= simulator.shape[2]]
    kinds = [CLEAN, *dict.fromkeys(kind.name for kind in listed)]
    faulty = simulator.run(
        listed, plan.examples, _VALUES, plan.group, int(rng.integers(2**31)), True
    )
    kind = np.array([kinds.index(each.name) for each in listed])[faulty["kind"]]
    change = LAYOUT.named(LAYOUT.of(faulty) - LAYOUT.of(raw)[faulty["source"]], simulator.shape)
    seen = np.abs(np.hstack([change["energies"], change["means"]])).max((1, 2))
    is_patch = kind == kinds.index(OBSTRUCTION)
    shown = ~is_patch | (seen >= min(_VISIBLE, np.median(seen[is_patch])))
    source = rng.choice(simulator.source[simulator.usable], 2 * len(faulty) // len(listed))
    clean = {"kind": 0 * source, "strength": np.ones(len(source)), "source": source}
    examples = Table.concatenate(
        [faulty.with_columns({"kind": kind}).take(shown), raw.take(source).with_columns(clean)]
    )
    # A picture matches a mean that holds it too well, so each is registered against the other half.
    sources, matches = np.unique(examples["source"]), np.empty((len(examples), 4), np.float32)
    halves = sources[: -(-len(sources) // 2)], sources[len(sources) // 2 :]
    for own, other in (halves, halves[::-1]):
        rows, template = np.isin(examples["source"], own), PHASES.of(raw)[other].mean(0)
        matches[rows] = register(PHASES.of(examples)[rows], template, *simulator.shape[:2])
    return kinds, examples.with_columns({REGISTRATION.name: matches})


def _variants(
    examples: Table,
    raw: Table,
    kinds: list[str],
    names: list[str],
    plan: _Plan,
    rng: np.random.Generator,
) -> Iterator[Table]:
    """The examples again as real faults come: on other days, beside other faults, and never as simulated.

    A fault's trace is nearly additive in the signals, so this needs no more images.
    """
    n, named = len(examples), np.array(kinds)[examples["kind"]]
    is_known = ~np.isin(named, [*NO_FAULT, UNSURE])
    is_everywhere = is_known & ~np.isin(named, [GEOMETRY, OBSTRUCTION])
    before = {name: raw[name][examples["source"]] for name in names if name in examples}
    traces = {name: examples[name] - values for name, values in before.items()}

    def draw(low: float, high: float) -> np.ndarray:
        return rng.uniform(low, high, (n, 1)).astype(np.float32)

    for _ in range(plan.variants):
        day, second = rng.permutation(n), rng.choice(np.flatnonzero(is_known), n)
        stretch, swing, jitter = (
            np.exp(draw(-_STRETCH, _STRETCH)),
            draw(-1, 1),
            draw(0, plan.jitter),
        )
        beside, columns = draw(0, _SECOND_FAULT) * (named != CLEAN)[:, None], {}
        for name, values in before.items():
            noise = rng.standard_normal(values.shape, np.float32) * values.std(0)
            natural = swing * (values[day] - values.mean(0)) + jitter * noise
            columns[name] = (
                values + natural + stretch * traces[name] + beside * traces[name][second]
            )
        moved = is_everywhere[:, None] & (draw(0, 1) < _MOVED_TOO)
        elsewhere = examples.only([MARKS.name, REGISTRATION.name]).take(
            rng.choice(np.flatnonzero(named == GEOMETRY), n)
        )
        columns[REGISTRATION.name] = REGISTRATION.of(examples)
        columns |= {k: np.where(moved, v, columns[k]) for k, v in elsewhere.columns.items()}
        columns[REGISTRATION.name] *= draw(1 - _FADING, 1)
        yield Table(columns)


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
