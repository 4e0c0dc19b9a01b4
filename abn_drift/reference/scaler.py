"""From an encoder's raw signals to those that the tests read: whitened, with outlier and fault scores."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import TypeVar

import numpy as np

from ..diagnosis import fault_scores
from ..signals import picture
from ..signals.extremes import finite
from ..signals.families import (
    FAMILIES,
    FAULTS,
    LAYOUT,
    MOVES,
    NOVELTY,
    OUTLIERS,
    PATCHES,
    PHASES,
    PICTURE,
    REGISTRATION,
    SKETCH,
    TEXTURE,
    TONE,
)
from ..signals.family import Family, Shape
from ..signals.phases import displacement, register
from ..stats.pooled import CLIP
from ..stats.whitening import TOLERANCE, Whitening, project
from ..table import Table
from ..view.model import View
from .clock import still_columns_beside_clock

T = TypeVar("T", bound=Table)

_MUTING_NOISE = 1e3  # A column that is taken to have this much noise is as good as left out.
# One in this many rows is kept from a second whitening, to show how far new images lie from one.
_ROWS_PER_UNSEEN = 4
# A score's spread is at least this, so that a reference of near copies does not make every image an outlier.
_MIN_DISTANCE_SPREAD = 0.1


@dataclass(frozen=True)
class Scaler:
    """All that is fitted to turn raw signals into scaled ones. It never changes.

    Attributes
    ----------
    shape : tuple
        The working height, width and channels.
    whitenings : dict
        For each whitened family.
    score_scale : dict
        For each family in the outlier score, the median of clean images' distances, and how far their
        99th percentile lies above it. If it is empty, the outlier score is the model's doubt.
    fault_weights : ndarray of shape (n_features + 1, n_scores)
        The linear fault scores, with their intercepts last.
    template : ndarray, optional
        The reference's mean `phases`, against which each image is registered. It is None for an encoder
        that does not compute that family.
    view : View, optional
        What the camera sees, if that is fixed.
    novelty_scale : ndarray of shape (2, n_kinds), optional
        For each kind of novelty, the median in clean images, and how far their 95th percentile lies above it.
    """

    shape: Shape
    whitenings: dict[str, Whitening]
    score_scale: dict[str, list[float]]
    fault_weights: np.ndarray
    template: np.ndarray | None
    view: View | None = None
    novelty_scale: np.ndarray | None = None

    @classmethod
    def fit(cls, raw: Table, shape: Shape, is_held_out: bool, n_effective: int | None) -> Scaler:
        """Fit all but the `view`, and the `fault_weights`, which are learnt from whitened signals.

        Parameters
        ----------
        raw : Table
        shape : tuple
        is_held_out : bool
            Whether `raw` is kept from the tests. If it is not, no tested score may use the fit.
        n_effective : int, optional
            For rows in time order, the sample size by which the whitenings shrink. Only such rows are
            searched for a clock that is burnt into the frames, whose date must be ignored.
        """
        muted = {} if n_effective is None else still_columns_beside_clock(raw, shape)
        whitenings, score_scale = {}, {}
        for name, family in FAMILIES.items():
            if not family.whitened or name not in raw:
                continue
            rows = family.of(raw)
            floor = _min_spread(family, rows)
            noise = np.where(muted[family], _MUTING_NOISE, 0.0) if family in muted else 0.0
            fit_whitening = partial(Whitening.fit, floor=floor, noise=noise, count=n_effective or 0)
            # A `preprocess_fn`'s vectors are the one whitened family that is tested with nothing held out.
            # Then they are only standardised, which leaves their KS tests as they were.
            decorrelate = family.decorrelated and (is_held_out or family.source != "function")
            whitenings[name] = fit_whitening(rows, decorrelate)
            if family.in_outlier_score and is_held_out:
                score_scale[name] = _scale_of_distances(rows, fit_whitening)
        return cls(
            shape,
            whitenings,
            score_scale,
            fault_weights=np.empty(0),
            template=_template_of(raw),
            novelty_scale=_scale_of_novelty(NOVELTY.of(raw)) if NOVELTY.name in raw else None,
        )

    def transform(self, raw: T, extra_families: Sequence[Family] = ()) -> T:
        """Return scaled signals. `extra_families` may hold `PATCHES` and `MOVES`, to compute those too."""
        # `watch` adds what it needs to check a view, whether or not this scaler was fitted with that.
        unused = [] if TEXTURE.name in self.whitenings else [TEXTURE.name]
        scaled = self.whiten(raw).without([PHASES.name, SKETCH.name, *unused])
        if TEXTURE.name in scaled:
            tone = TONE.named(TONE.of(raw), self.shape)
            scaled = scaled.with_columns({PICTURE.name: picture.readings(tone, TEXTURE.of(raw))})
        scaled = scaled.with_columns(self.scale_novelty(raw))
        if self.view is not None:
            scaled = scaled.with_columns(self.view.compare(raw))
        if self.template is not None:
            registered = register(PHASES.of(raw), self.template, *self.shape[:2])
            scaled = scaled.with_columns({REGISTRATION.name: registered})
            if MOVES in extra_families:
                scaled = scaled.with_columns({MOVES.name: displacement(registered, self.template)})
        return self.add_scores(scaled, extra_families)

    def scale_novelty(self, raw: Table) -> dict[str, np.ndarray]:
        """Return the column of scaled novelty, or no column if novelty is not measured."""
        if self.novelty_scale is None:
            return {}
        median, spread = self.novelty_scale
        return {NOVELTY.name: (NOVELTY.of(raw) - median) / spread}

    def whiten(self, raw: T) -> T:
        """Return the table with each whitened family that it holds replaced by its whitened values."""
        whitened = {
            name: finite(whitening(raw[name]))
            for name, whitening in self.whitenings.items()
            if name in raw
        }
        return raw.with_columns(whitened)

    def add_scores(self, whitened: T, extra_families: Sequence[Family] = ()) -> T:
        """Return whitened signals with their outlier and fault scores, and any `PATCHES`, computed anew."""
        distances = [
            (_log_distance(whitened[name]) - median) / spread
            for name, (median, spread) in self.score_scale.items()
        ]
        features = fault_scores.fault_features(whitened, self.shape)
        columns = {
            OUTLIERS.column: np.column_stack(distances or [-whitened["confidence"]]),
            FAULTS.column: fault_scores.scores(features, self.fault_weights),
        }
        if PATCHES in extra_families:
            layout = LAYOUT.of(whitened).clip(-CLIP, CLIP)
            columns[PATCHES.column] = project(layout, self._patch_filters)
        return whitened.with_columns(columns)

    def centred_on(self, raw: Table) -> Scaler:
        """Return the same scaler for another condition, centred on the raw signals of its images."""
        whitenings = {
            name: replace(whitening, mean=raw[name].mean(0))
            for name, whitening in self.whitenings.items()
        }
        return replace(self, whitenings=whitenings).registering_against(raw)

    def registering_against(self, raw: Table) -> Scaler:
        """Return the same scaler with its template and its view, if it has those, from these raw signals."""
        has_template = self.template is not None and self.template.any()
        template = _template_of(raw) if has_template else self.template
        view = None if self.view is None else self.view.refitted(raw)
        return replace(self, template=template, view=view)

    def with_blank_template(self) -> Scaler:
        """Return the same scaler with a template that shows nothing, and that no image matches."""
        return replace(self, template=np.zeros_like(self.template))

    @cached_property
    def tolerances(self) -> dict[str, float]:
        """For each family, how close two scaled values must be to count as tied.

        Another backend or batch size rounds differently, and whitening magnifies that.
        """
        tolerances = dict.fromkeys(FAMILIES, TOLERANCE)
        for name, whitening in self.whitenings.items():
            tolerances[name] = whitening.tolerance
        # `_log_distance` changes at most half as fast as the values that it is given.
        of_distances = [
            tolerances[name] / (2 * spread) for name, (_, spread) in self.score_scale.items()
        ]
        tolerances[OUTLIERS.name] = max(of_distances, default=TOLERANCE)
        if self.novelty_scale is not None:
            tolerances[NOVELTY.name] = TOLERANCE / float(self.novelty_scale[1].min())

        # The fault features also change at most half as fast, and the weights then magnify that.
        of_pixels = max(tolerances[n] for n in self.whitenings if FAMILIES[n].source == "pixels")
        gain = float(np.linalg.norm(self.fault_weights[:-1], axis=0).max())
        tolerances[FAULTS.name] = max(TOLERANCE, of_pixels * gain / 2)
        return tolerances

    @cached_property
    def _patch_filters(self) -> np.ndarray:
        return fault_scores.patch_filters(self.whitenings[LAYOUT.name], self.shape)


def _min_spread(family: Family, rows: np.ndarray) -> float:
    """Return the least spread that a family's whitening assumes, in the units of its raw `rows`."""
    if family.own_units:
        return family.min_spread * (float(rows.std()) or 1.0)
    return family.min_spread


def _template_of(raw: Table) -> np.ndarray | None:
    return PHASES.of(raw).mean(0) if PHASES.name in raw else None


def _scale_of_distances(rows: np.ndarray, fit_whitening: Callable[..., Whitening]) -> list[float]:
    """Return the median distance of rows from a whitening that never saw them, and their spread."""
    n_unseen = max(len(rows) // _ROWS_PER_UNSEEN, 1)
    n_fitted = max(len(rows) - n_unseen, 1)
    whitening = fit_whitening(rows[-n_fitted:])
    median, high = np.quantile(_log_distance(whitening(rows[:n_unseen])), [0.5, 0.99])
    return [float(median), max(float(high - median), _MIN_DISTANCE_SPREAD)]


def _scale_of_novelty(scores: np.ndarray) -> np.ndarray:
    """Return `Scaler.novelty_scale` for clean images' scores, of shape (n_images, n_kinds)."""
    median, high = np.quantile(scores, [0.5, 0.95], axis=0)
    return np.array([median, np.maximum(high - median, _MIN_DISTANCE_SPREAD)], np.float32)


def _log_distance(whitened: np.ndarray) -> np.ndarray:
    """Return the log of each row's root mean square, softened near 0, with shape (n_rows,)."""
    mean_squares = np.einsum("ij,ij->i", whitened, whitened) / whitened.shape[1]
    return np.float32(0.5) * np.log1p(mean_squares)
