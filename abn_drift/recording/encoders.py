"""Encoders that give a session the signals by which it checks a view."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any

from ..images.inference import infer_spec
from ..images.reading import read
from ..images.spec import ImageSpec
from ..online import tampering
from ..signals.encoder import Encoder, measure_pixels
from ..signals.family import Shape
from ..signals.identity import identify
from ..signals.table import Signals


@dataclass(frozen=True)
class PixelEncoder:
    """Computes only the signals by which a view is checked. It serves a feed that has no network yet."""

    spec: ImageSpec

    @classmethod
    def for_frames_like(cls, picture: Any) -> PixelEncoder:
        """Return the encoder for a feed whose first frame is this image file or PIL image."""
        spec, _ = infer_spec([picture], ImageSpec(), lambda batch, spec: None, batch_size=1)
        return cls(spec)

    @property
    def shape(self) -> Shape:
        """The working height, width and channels."""
        return (*self.spec.size, self.spec.channels)

    def observe(self, pictures: list[Any], batch_size: int) -> Signals:
        """Return the signals of image files or PIL images, with their identities."""
        parts = []
        for views, context, _ in read(pictures, self.spec, batch_size):
            columns = {**measure_pixels(views, self.spec, tampering.FAMILIES), **identify(views)}
            parts.append(Signals({**columns, **context.only(["name", "time"]).columns}))
        return Signals.concatenate(parts)


def with_view_signals(encoder: Encoder) -> Encoder:
    """Return a copy of an encoder that also computes all the signals by which a view is checked."""
    lacking = [family for family in tampering.FAMILIES if family not in encoder.families]
    return replace(encoder, families=[*encoder.families, *lacking])
