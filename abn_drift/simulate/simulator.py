"""Puts faults on a sample of the reference's images, and measures the traces that they leave."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import ndimage

from .. import shifts
from ..images.pictures import Views
from ..images.resize import CROP, resize
from ..images.spec import ImageSpec
from ..images.spool import Spool
from ..signals.encoder import measure_pixels
from ..signals.families import Family, Shape
from ..table import Table
from .kinds import FaultKind

VIEWS = ("frame", "detail")
_JPEG_QUALITIES = np.arange(30, 100)


@dataclass(frozen=True)
class Simulator:
    """`sample` holds the `VIEWS` of some of a reference's images, and `source` their indices in it.

    Only those whose index is `allowed` are used.
    """

    sample: Spool
    source: np.ndarray
    allowed: np.ndarray
    spec: ImageSpec
    families: Sequence[Family]

    @cached_property
    def usable(self) -> np.ndarray:
        return np.flatnonzero(np.isin(self.source, self.allowed))

    @property
    def shape(self) -> Shape:
        return (*self.spec.size, self.spec.channels)

    def run(
        self,
        kinds: Sequence[FaultKind],
        most: int,
        values: int,
        group: int,
        seed: int,
        varied: bool = False,
    ) -> Table:
        """Pixel signals, with each image's "kind", "strength" and "source".

        Each kind gets up to `most` images, and fewer if they would hold over `values` pixel values.
        Each `group` of them shares one strength. A fault comes before the camera's own JPEG
        encoder. If `varied`, half come after it, as a pipeline's do, and most of the rest spare what is
        burnt into the picture.
        """
        rng, parts = np.random.default_rng(seed), []
        size = sum(view.size for view in self._views(self.usable[:1]).values())
        count = max(min(most, values // size, 2 * len(self.usable)), 48)
        group = min(count // 16, group)
        for _ in range(count // group):
            for index, kind in enumerate(kinds):
                chosen = rng.choice(self.usable, group)
                is_late = bool(varied and self.quality and rng.random() < 0.5)
                spares = varied and not is_late and rng.random() < 0.7
                views, strength = self._faulty(kind, self._views(chosen), is_late, spares, rng)
                about = {
                    "kind": np.full(group, index),
                    "strength": np.full(group, strength),
                    "source": self.source[chosen],
                }
                parts.append(Table({**measure_pixels(views, self.spec, self.families), **about}))
        return Table.concatenate(parts)

    def _views(self, indices: np.ndarray) -> Views:
        return {
            name: self.sample.take(indices, name) for name in VIEWS[: 1 + bool(self.spec.detail)]
        }

    def _faulty(
        self, kind: FaultKind, views: Views, is_late: bool, spares: bool, rng: np.random.Generator
    ) -> tuple[Views, float]:
        """The views as the fault would leave them, and its strength where that is one number."""
        strength, seed = kind.strength(rng, self.spec.channels), int(rng.integers(2**31))
        form = kind.forms[rng.choice(len(kind.forms), p=kind.chances)]
        for name, x in views.items():
            shrink = x.shape[1] / self.spec.native.height if name == "frame" else 1.0
            # Shrinking weakens fine faults and hides the encoder's, and crops miss the coarse ones.
            hidden = kind.scale == "coarse" if name == "detail" else kind.is_encoder and shrink < 1
            # Crops from before a user's function may have other channels, and then show no colour.
            hidden |= kind.least_channels > 1 and x.shape[3] != self.spec.channels
            if hidden:
                continue
            black, white = self.spec.range_of(name)
            step = (white - black) / 255
            level = strength * shrink if kind.scale == "fine" else strength
            levels = (x - np.float32(black)) / np.float32(step)
            if name == "detail" and kind.scale == "fine":
                levels = _joined(form(_crops(levels), level, np.random.default_rng(seed)))
            else:
                levels = form(levels, level, np.random.default_rng(seed))
            levels = levels.clip(0, 255)
            if spares and name == "frame":
                levels[:, self._overlay] = (x[:, self._overlay] - black) / step
            if shrink == 1 and self.quality and not (kind.is_encoder or is_late):
                levels = shifts.KINDS["jpeg"][0](levels, self.quality, rng)
            elif shrink == 1 and self._is_rounded:
                levels = np.rint(levels)
            views[name] = (black + step * levels).astype(np.float32)
        views["pixels"] = resize(views.pop("frame"), *self.spec.size)
        return views, abs(strength) if isinstance(strength, float) else 1.0

    @cached_property
    def _overlay(self) -> np.ndarray:
        """Where a caption or a mask is burnt in: a small part of the frame that hardly ever changes."""
        some = self.usable[:: -(-len(self.usable) // 32)]
        spread = self._views(some)["frame"].std(0).mean(2)
        still = ndimage.binary_dilation(spread < 0.15 * np.median(spread), iterations=2)
        return still & (still.mean() < 0.1)

    @cached_property
    def _native(self) -> np.ndarray:
        """A few images at their own resolution, on a 0-255 scale."""
        name, x = list(self._views(self.usable[:: -(-len(self.usable) // 8)]).items())[-1]
        black, white = self.spec.range_of(name)
        return (x - black) * (255 / (white - black))

    @cached_property
    def _is_rounded(self) -> bool:
        return bool(np.abs(self._native - np.rint(self._native)).max() < 0.01)

    @cached_property
    def quality(self) -> int | None:
        """The JPEG quality that the images were saved at, if any. A real fault comes before that.

        Saving again at the same quality changes far less than at those around it (Farid 2009).
        """
        height, width = (side // 16 * 16 for side in self._native.shape[1:3])  # Whole blocks.
        if not (self._is_rounded and height and width):
            return None
        x, (recode, _), rng = (
            self._native[:, :height, :width],
            shifts.KINDS["jpeg"],
            np.random.default_rng(0),
        )
        errors = np.array([np.square(recode(x, q, rng) - x).mean() for q in _JPEG_QUALITIES])
        dips = (errors[3:-3] + 0.01) / (np.minimum(errors[:-6], errors[6:]) + 0.01)
        near = slice(dips.argmin() + 2, dips.argmin() + 5)
        return int(_JPEG_QUALITIES[near][errors[near].argmin()]) if dips.min() < 0.7 else None


def _crops(mosaic: np.ndarray) -> np.ndarray:
    """Each crop as an image, so that blur does not cross from one to the next."""
    n, channels = len(mosaic), mosaic.shape[3]
    return (
        mosaic.reshape(n, 3, CROP, 3, CROP, channels)
        .swapaxes(2, 3)
        .reshape(-1, CROP, CROP, channels)
    )


def _joined(crops: np.ndarray) -> np.ndarray:
    channels = crops.shape[3]
    return (
        crops.reshape(-1, 3, 3, CROP, CROP, channels)
        .swapaxes(2, 3)
        .reshape(-1, 3 * CROP, 3 * CROP, channels)
    )
