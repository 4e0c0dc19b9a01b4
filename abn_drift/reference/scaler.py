"""From an encoder's signals to those that the tests read: whitened, with outlier and fault scores."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property
from typing import TypeVar

import numpy as np
from scipy import ndimage

from ..diagnosis import fault_scores
from ..images.resize import resize
from ..signals.families import (
    FAMILIES,
    FAULTS,
    LAYOUT,
    MARKS,
    MOVES,
    OUTLIERS,
    PATCHES,
    PHASES,
    REGISTRATION,
    Family,
    Shape,
)
from ..signals.phases import displacement, register
from ..signals.tasks import finite
from ..stats.pooled import CLIP
from ..stats.whitening import TOLERANCE, Whitening, project
from ..table import Table

T = TypeVar("T", bound=Table)

# A clock's digits stand for whole stretches, and a scene averages out.
_STRETCHES, _TICKING = 24, 2
_UNHEARD = 1e3  # So much noise that a column is as good as left out.


@dataclass(frozen=True)
class Scaler:
    """`score_scale` holds the median and the spread of each scored family's distances.

    Without it, an image's outlier score is the model's doubt. `template` is the reference's mean phases,
    which format 1 lacks.
    """

    shape: Shape
    whitenings: dict[str, Whitening]
    score_scale: dict[str, list[float]]
    fault_weights: np.ndarray
    template: np.ndarray | None

    @classmethod
    def fit(cls, raw: Table, shape: Shape, held_out: bool, count: int = 0) -> Scaler:
        """Unless `raw` is `held_out` from the tests, no tested score uses the fit.

        `pairs` are some of those images as they were and under simulated faults. Rows that come in
        periods are in order, and fits to them shrink as for `count` rows, so that all folds do alike.
        """
        whitenings, score_scale = {}, {}
        ignored = _beside_clock(raw, shape) if count else {}
        for family in FAMILIES.values():
            if not family.whitened or family.name not in raw:
                continue
            rows = family.of(raw)
            # Scaling alone leaves KS tests as they were, so it may be fitted on tested vectors.
            mixes = family.mixed and (held_out or family.source != "function")
            floor = family.least_spread * ((float(rows.std()) or 1.0) if family.own_units else 1.0)
            noise = _UNHEARD * ignored.get(family, 0)
            whitenings[family.name] = Whitening.fit(rows, mixes, floor, noise, count)
            if family.scored and held_out:
                spare = max(len(rows) // 4, 1)
                rest = Whitening.fit(rows[-max(len(rows) - spare, 1) :], True, floor, noise, count)
                median, high = np.quantile(_distance(rest(rows[:spare])), [0.5, 0.99])
                score_scale[family.name] = [float(median), max(float(high - median), 0.1)]
        return cls(shape, whitenings, score_scale, np.empty(0), template_of(raw))

    def whiten(self, raw: T) -> T:
        return raw.with_columns(
            {name: finite(w(raw[name])) for name, w in self.whitenings.items() if name in raw}
        )

    def centred_on(self, raw: Table) -> Scaler:
        """The same for another condition, which these images show."""
        whitenings = {k: replace(w, mean=raw[k].mean(0)) for k, w in self.whitenings.items()}
        return replace(self, whitenings=whitenings, template=template_of(raw))

    def __call__(self, raw: T, for_periods: bool = False) -> T:
        whitened = self.whiten(raw).without([PHASES.name])
        if self.template is not None:
            found = register(PHASES.of(raw), self.template, *self.shape[:2])
            moves = {MOVES.name: displacement(found, self.template)} if for_periods else {}
            whitened = whitened.with_columns({REGISTRATION.name: found, **moves})
        return self.scored(whitened, for_periods)

    def scored(self, whitened: T, for_periods: bool = False) -> T:
        distances = [
            (_distance(whitened[name]) - median) / spread
            for name, (median, spread) in self.score_scale.items()
        ]
        features = fault_scores.fault_features(whitened, self.shape)
        columns = {
            OUTLIERS.column: np.column_stack(distances or [-whitened["confidence"]]),
            FAULTS.name: fault_scores.scores(features, self.fault_weights),
        }
        if for_periods:
            layout = LAYOUT.of(whitened).clip(-CLIP, CLIP)
            columns[PATCHES.name] = project(layout, self._patch_filters)
        return whitened.with_columns(columns)

    @cached_property
    def _patch_filters(self) -> np.ndarray:
        return fault_scores.patch_filters(self.whitenings[LAYOUT.name], self.shape)

    @cached_property
    def tolerances(self) -> dict[str, float]:
        """For each family, how close two values must be to count as tied."""
        found = dict.fromkeys(FAMILIES, TOLERANCE)
        found |= {name: whitening.tolerance for name, whitening in self.whitenings.items()}
        spreads = [found[name] / (2 * spread) for name, (_, spread) in self.score_scale.items()]
        pixels = max(found[name] for name in self.whitenings if FAMILIES[name].source == "pixels")
        gain = float(np.linalg.norm(self.fault_weights[:-1], axis=0).max())
        return found | {
            OUTLIERS.name: max(spreads, default=TOLERANCE),
            FAULTS.name: max(TOLERANCE, pixels * gain / 2),
        }


def template_of(raw: Table) -> np.ndarray | None:
    return PHASES.of(raw).mean(0) if PHASES.name in raw else None


def _beside_clock(raw: Table, shape: Shape) -> dict[Family, np.ndarray]:
    """The columns that stand still on the lines of a burnt-in clock, as a date does until it turns.

    A clock shows as marks near the top or the bottom that change over time far more than any between.
    """

    def change(family: Family) -> dict[str, np.ndarray]:
        stretches = np.array_split(family.of(raw), min(len(raw), _STRETCHES))
        return family.named(np.std([rows.mean(0) for rows in stretches], axis=0), shape)

    lines = change(MARKS)["cells"].max(1)
    edge = len(lines) // 3
    ticks = lines > _TICKING * lines[edge : len(lines) - edge].max() + 1e-3
    ticks = ndimage.binary_dilation(ticks)  # The tops and feet of the digits change less.
    still = {}
    for family in (LAYOUT, MARKS) if ticks.any() else ():
        parts = []
        for name, moved in change(family).items():
            beside = np.array(name != "rows")
            if moved.ndim == 2:
                beside = resize(ticks[None, :, None, None] * 1.0, len(moved), 1)[0, :, 0] > 0
            parts.append((beside & (moved < 0.5 * moved.max(-1, keepdims=True))).ravel())
        still[family] = np.concatenate(parts)
    return still


def _distance(whitened: np.ndarray) -> np.ndarray:
    """A Mahalanobis distance on a log scale."""
    return np.float32(0.5) * np.log1p(np.einsum("ij,ij->i", whitened, whitened) / whitened.shape[1])
