"""Puts faults on a sample of the reference's images, and measures the traces that they leave."""

from __future__ import annotations

import math
from collections.abc import Sequence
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
from ..signals.families import DETAIL, TEXTURE
from ..signals.family import Family, Shape
from ..table import Table
from . import compression
from .base import Extent, FaultForm, Simulation
from .sampling import Rng

# The views that are simulated on: the whole frame, and crops at native resolution if it was shrunk.
VIEWS = ("frame", "detail")
_OF_CROPS = DETAIL.name, TEXTURE.name  # The families that read the crops, where there are any.

# A fault score has one direction to learn, and gains little power from more images than this.
_SCORE_IMAGES = 96
# For the classifier of causes, a simulation of `variety` 1 gets this many images.
_CAUSE_IMAGES = 76
# More images name causes better, and a reference that takes long to read can afford them. So the
# number grows to this share of the reference, at which about as many images are simulated as were read.
_SHARE_OF_REFERENCE = 0.038
# Large images show a fault more plainly, so a simulation gets no more of them than hold this many values.
_CAUSE_VALUES = 8_500_000
# No simulation gets fewer or more than these. With fewer, a cause is learnt from a handful of strengths.
_MIN_IMAGES, _MAX_IMAGES = 48, 480
# So many faults are drawn for a simulation, and each is put on several images in one call. If that would
# be more than `_IMAGES_PER_FAULT`, more are drawn.
_FAULTS, _IMAGES_PER_FAULT = 56, 3
_BATCH_VALUES = 600_000  # About so many pixel values are held and measured at a time.

_AFTER_ENCODER = 0.5  # The share of the faults that arise in the pipeline, after the camera's JPEG.
_UNDER_OVERLAY = 0.7  # The share of the camera's own faults that spare a burnt-in caption.
# A pixel belongs to a burnt-in overlay if it varies less than this share of what the median pixel does.
_OVERLAY_SPREAD = 0.15
_OVERLAY_AREA = (
    0.1  # If such pixels cover this share of the frame, they are scenery and no overlay.
)


class _Fault(NamedTuple):
    """One fault, drawn for some of the sampled `images`. Its `seed` makes it alike in every view."""

    simulation: Simulation
    form: FaultForm
    images: np.ndarray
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
    originals : Table
        The raw pixel signals of all the reference's images.
    spec : ImageSpec
    families : sequence of Family
        The pixel signals among these are measured.
    """

    sample: Spool
    source: np.ndarray
    allowed: np.ndarray
    originals: Table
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
        parts = []
        for index, simulation in enumerate(simulations):
            for faults in self._draw_batches(simulation, rng):
                signals = self._simulate(faults)
                parts.append(signals.with_columns({"simulation": np.full(len(signals), index)}))
        return Table.concatenate(parts)

    def _draw_batches(self, simulation: Simulation, rng: Rng) -> list[list[_Fault]]:
        """Draw a simulation's faults, in batches whose images are few enough to be held at once."""
        count = self._image_count(simulation)
        # No image is used twice before all have been used.
        images = np.resize(rng.permutation(self.usable), count)
        n_faults = max(_FAULTS, count // _IMAGES_PER_FAULT)
        # A group has two images or more, since some forms mix an image with the one before it.
        groups = np.array_split(images, min(n_faults, count // 2))
        forms = _forms_in_proportion(simulation, len(groups), rng)
        faults = [self._draw(simulation, form, group, rng) for form, group in zip(forms, groups)]
        size = max(_BATCH_VALUES // (self._values_per_image * len(groups[0])), 1)
        return [faults[start : start + size] for start in range(0, len(faults), size)]

    def _simulate(self, faults: list[_Fault]) -> Table:
        """Put each fault of one simulation on its own images, and measure them all."""
        images = np.concatenate([fault.images for fault in faults])
        sizes = [len(fault.images) for fault in faults]
        simulation = faults[0].simulation
        # A fault of a region is not put on the crops, so their signals are those of the originals.
        spares_crops = simulation.extent is Extent.REGION and bool(self.spec.detail)
        views = self._views(images, with_crops=not spares_crops)
        if simulation.is_smooth:
            views["frame"] = resize(views["frame"], *self.spec.size)
        for name, view in views.items():
            for fault, own in zip(faults, np.split(view, np.cumsum(sizes)[:-1])):
                own[:] = self._apply(fault, name, own)
        views["pixels"] = resize(views.pop("frame"), *self.spec.size)

        strengths = [abs(f.strength) if isinstance(f.strength, float) else 1.0 for f in faults]
        notes = {"strength": np.repeat(strengths, sizes), "source": self.source[images]}
        spared = [f for f in self.families if spares_crops and f.name in _OF_CROPS]
        measured = measure_pixels(views, self.spec, [f for f in self.families if f not in spared])
        unchanged = {f.column: f.of(self.originals)[notes["source"]] for f in spared}
        return Table({**notes, **measured, **unchanged})

    @cached_property
    def _values_per_image(self) -> int:
        return sum(view.size for view in self._views(self.usable[:1]).values())

    def _image_count(self, simulation: Simulation) -> int:
        """Return how many faulty images to make for a simulation."""
        wanted = _SCORE_IMAGES
        if simulation.score is None:
            by_reference = max(_CAUSE_IMAGES, _SHARE_OF_REFERENCE * len(self.originals))
            by_size = _CAUSE_VALUES / self._values_per_image
            wanted = round(simulation.variety * min(by_reference, by_size))
        # A small reference has little more to teach once each image has been used twice.
        return max(min(wanted, 2 * len(self.usable), _MAX_IMAGES), _MIN_IMAGES)

    def _draw(
        self, simulation: Simulation, form: FaultForm, images: np.ndarray, rng: Rng
    ) -> _Fault:
        """Draw a fault's strength, and where on the way from the lens it arises.

        A fault score learns only from faults that arise before the camera's encoder, which partly hides
        them. The classifier of causes also learns from those that arise later, in the pipeline.
        """
        is_after_encoder = spares_overlay = False
        if simulation.score is None:
            is_after_encoder = self._quality is not None and rng.random() < _AFTER_ENCODER
            spares_overlay = not is_after_encoder and rng.random() < _UNDER_OVERLAY
        strength = simulation.strength(rng, self.spec.channels)
        seed = int(rng.integers(2**31))
        return _Fault(simulation, form, images, strength, seed, is_after_encoder, spares_overlay)

    def _apply(self, fault: _Fault, view: str, x: np.ndarray) -> np.ndarray:
        """Return one view of some images as the fault would leave it."""
        extent = fault.simulation.extent
        shrinkage = x.shape[1] / self.spec.native.height if view == "frame" else 1.0
        if not self._shows(fault.simulation, shrinkage, x.shape[3]):
            return x

        clean = self._to_levels(x, view)
        rng = np.random.default_rng(fault.seed)
        if extent is not Extent.PIXELS:
            faulty = fault.form(clean, fault.strength, rng)
        elif view == "detail":  # Crop by crop, so that a blur does not cross from one to the next.
            faulty = _join_crops(fault.form(_split_crops(clean), fault.strength, rng))
        else:
            faulty = fault.form(clean, fault.strength * shrinkage, rng)
        if fault.spares_overlay and view == "frame" and self._overlay.any():
            overlay = resize(self._overlay, *x.shape[1:3])[0, ..., 0] > 0
            faulty = faulty.copy()  # A form may return a view of the clean images.
            faulty[:, overlay] = clean[:, overlay]

        # Only an image that was not shrunk shows how it was stored.
        is_encoded = extent is Extent.BLOCKS or fault.is_after_encoder
        if shrinkage == 1 and self._quality is not None and not is_encoded:
            return self._from_levels(compression.jpeg(faulty, self._quality), view)
        faulty = compression.clip_levels(faulty)
        if shrinkage == 1 and self._is_rounded:
            faulty = np.rint(faulty)
        return self._from_levels(faulty, view)

    def _shows(self, simulation: Simulation, shrinkage: float, channels: int) -> bool:
        """Return whether a view that is shrunk so far, and has so many channels, can show a fault."""
        if simulation.min_channels > 1 and channels != self.spec.channels:
            # These are crops from before a user's function, which changed the channels.
            return False
        return simulation.extent is not Extent.BLOCKS or shrinkage >= 1

    def _views(self, indices: np.ndarray, with_crops: bool = True) -> Views:
        names = VIEWS if with_crops and self.spec.detail else VIEWS[:1]
        return {name: self.sample.take(indices, name) for name in names}

    def _evenly_spaced(self, count: int) -> Views:
        """Return the views of at most `count` of the usable images."""
        step = math.ceil(len(self.usable) / count)
        return self._views(self.usable[::step])

    def _to_levels(self, x: np.ndarray, view: str) -> np.ndarray:
        """Bring a view from the reference's own scale to that of 0-255, on which the forms work."""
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
        """Where a caption or a mask is burnt into the frame, as one image of ones and zeros."""
        spread = self._evenly_spaced(32)["frame"].std(0).mean(2)
        still = ndimage.binary_dilation(spread < _OVERLAY_SPREAD * np.median(spread), iterations=2)
        if still.mean() >= _OVERLAY_AREA:
            still[:] = False
        return still[None, ..., None].astype(np.float32)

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


def _forms_in_proportion(simulation: Simulation, count: int, rng: Rng) -> list[FaultForm]:
    """Choose forms by systematic sampling, so that even a few have the stated frequencies."""
    forms = list(simulation.forms)
    limits = np.cumsum(list(simulation.forms.values()))
    points = (np.arange(count) + rng.random()) / count * limits[-1]
    return [forms[index] for index in np.searchsorted(limits, points)]


def _split_crops(mosaic: np.ndarray) -> np.ndarray:
    """Cut mosaics of shape (n, 3 * CROP, 3 * CROP, channels) into (9 * n, CROP, CROP, channels)."""
    channels = mosaic.shape[3]
    grid = mosaic.reshape(-1, 3, CROP, 3, CROP, channels)
    return grid.swapaxes(2, 3).reshape(-1, CROP, CROP, channels)


def _join_crops(crops: np.ndarray) -> np.ndarray:
    """Undo `_split_crops`."""
    channels = crops.shape[3]
    grid = crops.reshape(-1, 3, 3, CROP, CROP, channels)
    return grid.swapaxes(2, 3).reshape(-1, 3 * CROP, 3 * CROP, channels)
