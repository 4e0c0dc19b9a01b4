"""Puts faults on a sample of the reference's images, and measures the traces that they leave."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from scipy import ndimage

from ..images.pictures import Views
from ..images.resize import CROP, resize
from ..images.spec import ImageSpec
from ..images.spool import Spool
from ..signals.encoder import measure_pixels
from ..signals.family import Family, Shape
from ..table import Table
from . import compression
from .base import Extent, Form, Simulation
from .sampling import Rng

# The views that are simulated on: the whole frame, and crops at native resolution if it was shrunk.
VIEWS = ("frame", "detail")

# A fault score has one direction to learn, and gains no power from more images than this.
_SCORE_IMAGES = 96
# The classifier of causes gains from more. It needs fewer where they are large, since each then shows
# a fault more plainly. So its images for one simulation are as many as hold `_CAUSE_VALUES` pixel values.
_MIN_CAUSE_IMAGES, _MAX_CAUSE_IMAGES = 48, 168
_CAUSE_VALUES = 10_000_000
_MAX_FAULTS = (
    42  # So many are drawn for each simulation. Each is put on several images in one call.
)
_BATCH_VALUES = 400_000  # So many pixel values are measured in one call.

_AFTER_ENCODER = 0.5  # The share of the faults that arise in the pipeline, after the camera's JPEG.
_UNDER_OVERLAY = 0.7  # The share of the camera's own faults that spare a burnt-in caption.
# A burnt-in overlay varies by under this share of the median pixel, and covers at most this of the frame.
_OVERLAY_SPREAD, _OVERLAY_AREA = 0.15, 0.1


class _Fault(NamedTuple):
    """One fault, drawn from a simulation. Its `seed` makes it alike in every view."""

    simulation: Simulation
    form: Form
    strength: Any
    seed: int
    is_after_encoder: bool
    spares_overlay: bool


@dataclass(frozen=True)
class Simulator:
    """Simulates faults on a reference's own images.

    Attributes
    ----------
    sample : Spool
        The `VIEWS` of some of the reference's images.
    source : ndarray of shape (len(sample),)
        Each sampled image's index in the reference.
    allowed : ndarray
        The indices in the reference that may be used. The others are kept for calibration.
    spec : ImageSpec
    families : sequence of Family
        The pixel signals among these are measured.
    """

    sample: Spool
    source: np.ndarray
    allowed: np.ndarray
    spec: ImageSpec
    families: Sequence[Family]

    @cached_property
    def usable(self) -> np.ndarray:
        """The indices in `sample` of the images that may be used."""
        return np.flatnonzero(np.isin(self.source, self.allowed))

    @property
    def shape(self) -> Shape:
        """The working height, width and channels."""
        return (*self.spec.size, self.spec.channels)

    def run(self, simulations: Sequence[Simulation], seed: int) -> Table:
        """Simulate each fault many times, and return the pixel signals of the faulty images.

        The table has three more columns: each image's index in `simulations` ("simulation"), its
        fault's "strength" where that is one number and otherwise 1, and the index in the reference
        of the image that it was made from ("source").
        """
        rng = np.random.default_rng(seed)
        measured, waiting = [], []
        for index, simulation in enumerate(simulations):
            for images in self._faulty_groups(simulation, rng):
                waiting.append(images.with_columns({"simulation": np.full(len(images), index)}))
                if sum(group["pixels"].size for group in waiting) >= _BATCH_VALUES:
                    measured.append(self._measure(Table.concatenate(waiting)))
                    waiting = []
        if waiting:
            measured.append(self._measure(Table.concatenate(waiting)))
        return Table.concatenate(measured)

    def _measure(self, images: Table) -> Table:
        notes = images.only(["simulation", "strength", "source"])
        views = images.without(notes.columns).columns
        return notes.with_columns(measure_pixels(views, self.spec, self.families))

    def _faulty_groups(self, simulation: Simulation, rng: Rng) -> Iterator[Table]:
        """Yield the views of groups of images. Each group shares one fault."""
        count = self._image_count(simulation)
        # No image is used twice before all have been used.
        chosen = np.resize(rng.permutation(self.usable), count)
        groups = np.array_split(chosen, min(_MAX_FAULTS, count // 2))
        for group, form in zip(groups, _forms_in_proportion(simulation, len(groups), rng)):
            fault = self._draw(simulation, form, rng)
            views = {name: self._apply(fault, name, x) for name, x in self._views(group).items()}
            views["pixels"] = resize(views.pop("frame"), *self.spec.size)
            strength = abs(fault.strength) if isinstance(fault.strength, float) else 1.0
            notes = {"strength": np.full(len(group), strength), "source": self.source[group]}
            yield Table({**views, **notes})

    def _image_count(self, simulation: Simulation) -> int:
        wanted = _SCORE_IMAGES
        if simulation.score is None:
            values = sum(view.size for view in self._views(self.usable[:1]).values())
            wanted = min(_CAUSE_VALUES // values, _MAX_CAUSE_IMAGES)
        # A small reference has little more to teach once each image has been used twice.
        return max(min(wanted, 2 * len(self.usable)), _MIN_CAUSE_IMAGES)

    def _draw(self, simulation: Simulation, form: Form, rng: Rng) -> _Fault:
        """A score learns the faults of a camera, which its encoder partly hides. Causes learn all."""
        is_after_encoder = spares_overlay = False
        if simulation.score is None:
            is_after_encoder = self._quality is not None and rng.random() < _AFTER_ENCODER
            spares_overlay = not is_after_encoder and rng.random() < _UNDER_OVERLAY
        strength = simulation.strength(rng, self.spec.channels)
        seed = int(rng.integers(2**31))
        return _Fault(simulation, form, strength, seed, is_after_encoder, spares_overlay)

    def _apply(self, fault: _Fault, view: str, x: np.ndarray) -> np.ndarray:
        """Return one view of some images as the fault would leave it."""
        extent = fault.simulation.extent
        shrinkage = x.shape[1] / self.spec.native.height if view == "frame" else 1.0
        if not self._shows(fault.simulation, view, shrinkage, x.shape[3]):
            return x

        clean = self._to_levels(x, view)
        rng = np.random.default_rng(fault.seed)
        if extent is not Extent.PIXELS:
            faulty = fault.form(clean, fault.strength, rng)
        elif view == "detail":  # Crop by crop, so that a blur does not cross from one to the next.
            faulty = _join_crops(fault.form(_split_crops(clean), fault.strength, rng))
        else:
            faulty = fault.form(clean, fault.strength * shrinkage, rng)
        faulty = faulty.clip(0, 255)
        if fault.spares_overlay and view == "frame":
            faulty[:, self._overlay] = clean[:, self._overlay]

        # Only an image that was not shrunk shows how it was stored.
        is_encoded = extent is Extent.BLOCKS or fault.is_after_encoder
        if shrinkage == 1 and self._quality is not None and not is_encoded:
            faulty = compression.jpeg(faulty, self._quality)
        elif shrinkage == 1 and self._is_rounded:
            faulty = np.rint(faulty)
        return self._from_levels(faulty.astype(np.float32, copy=False), view)

    def _shows(self, simulation: Simulation, view: str, shrinkage: float, channels: int) -> bool:
        """Return whether a view can show a fault at all."""
        if simulation.min_channels > 1 and channels != self.spec.channels:
            return (
                False  # These are crops from before a user's function, which changed the channels.
            )
        if view == "detail":
            return simulation.extent is not Extent.REGION
        return simulation.extent is not Extent.BLOCKS or shrinkage >= 1

    def _views(self, indices: np.ndarray) -> Views:
        names = VIEWS if self.spec.detail else VIEWS[:1]
        return {name: self.sample.take(indices, name) for name in names}

    def _evenly_spaced(self, count: int) -> Views:
        return self._views(self.usable[:: -(-len(self.usable) // count)])

    def _to_levels(self, x: np.ndarray, view: str) -> np.ndarray:
        black, white = self.spec.range_of(view)
        if (black, white) == (0, 255):
            return x
        return (x - np.float32(black)) * np.float32(255 / (white - black))

    def _from_levels(self, x: np.ndarray, view: str) -> np.ndarray:
        black, white = self.spec.range_of(view)
        if (black, white) == (0, 255):
            return x
        return np.float32(black) + x * np.float32((white - black) / 255)

    @cached_property
    def _overlay(self) -> np.ndarray:
        """A mask of shape (height, width), of where a caption or a mask is burnt into the frame."""
        spread = self._evenly_spaced(32)["frame"].std(0).mean(2)
        still = ndimage.binary_dilation(spread < _OVERLAY_SPREAD * np.median(spread), iterations=2)
        return still if still.mean() < _OVERLAY_AREA else np.zeros_like(still)

    @cached_property
    def _native(self) -> np.ndarray:
        """A few images, or their crops, at their own resolution and on a 0-255 scale."""
        view = "detail" if self.spec.detail else "frame"
        return self._to_levels(self._evenly_spaced(8)[view], view)

    @cached_property
    def _is_rounded(self) -> bool:
        """Whether the images hold whole levels."""
        return bool(np.abs(self._native - np.rint(self._native)).max() < 0.01)

    @cached_property
    def _quality(self) -> int | None:
        """The JPEG quality that the images were saved at, if any."""
        return compression.jpeg_quality_of(self._native) if self._is_rounded else None


def _forms_in_proportion(simulation: Simulation, count: int, rng: Rng) -> list[Form]:
    """Choose forms by systematic sampling, so that even a few have the stated frequencies."""
    forms = list(simulation.forms)
    limits = np.cumsum(list(simulation.forms.values()))
    points = (np.arange(count) + rng.random()) / count * limits[-1]
    return [forms[index] for index in np.searchsorted(limits, points)]


def _split_crops(mosaic: np.ndarray) -> np.ndarray:
    """From mosaics of shape (n, 3 * CROP, 3 * CROP, channels) to (9 * n, CROP, CROP, channels)."""
    channels = mosaic.shape[3]
    grid = mosaic.reshape(-1, 3, CROP, 3, CROP, channels)
    return grid.swapaxes(2, 3).reshape(-1, CROP, CROP, channels)


def _join_crops(crops: np.ndarray) -> np.ndarray:
    """Undo `_split_crops`."""
    channels = crops.shape[3]
    grid = crops.reshape(-1, 3, 3, CROP, CROP, channels)
    return grid.swapaxes(2, 3).reshape(-1, 3 * CROP, 3 * CROP, channels)
