"""Turning a feed's frames into signals, here or on a Ray worker, and sorting out the unreadable ones."""

from __future__ import annotations

import io
from collections.abc import Callable
from concurrent.futures import Future
from typing import Any, NamedTuple

from PIL import Image

from ..images.held import EncodedPicture, as_pil_image
from ..recording.encoders import with_view_signals
from ..signals.encoder import Encoder
from ..signals.table import Signals
from .frames import Frame, pictures_of

# Starts to compute signals on a worker, given a feed's id, its encoder and its pictures.
Remote = Callable[[int, Encoder, list[Any]], Future[Signals]]


class EncodedFrames(NamedTuple):
    """A batch of `frames`, and the `signals` of those that have a picture, or None if none has."""

    frames: list[Frame]
    signals: Signals | None


class FrameEncoder:
    """Computes the signals of one feed's frames with its `encoder`, on a worker if there is a `remote`."""

    def __init__(self, encoder: Encoder, feed: int, remote: Remote | None = None) -> None:
        self.encoder = with_view_signals(encoder)
        self._feed = feed
        self._remote = remote
        self._job: Future[Signals] | None = None

    def poll(self, frames: list[Frame]) -> EncodedFrames | None:
        """Return the frames with their signals. A frame that cannot be read loses its picture.

        While a worker has the frames it returns None, and must be called again with the same ones.
        """
        pictures = self._pictures_of(frames)
        if self._remote is None or not pictures:
            return self._encode_here(frames)
        if self._job is None:
            self._job = self._remote(self._feed, self.encoder, pictures)
        if not self._job.done():
            return None
        job = self._job
        self._job = None
        if isinstance(job.exception(), ValueError):  # The worker does not say which was unreadable.
            return self._encode_here(frames)
        return EncodedFrames(frames, job.result())

    def _pictures_of(self, frames: list[Frame]) -> list[Any]:
        """Return the frames' pictures, in the form that the encoder takes."""
        if self.encoder.spec.preprocess.batch_function is None:
            return pictures_of(frames)
        return [_as_item(frame) for frame in frames if frame.picture is not None]

    def _encode_here(self, frames: list[Frame]) -> EncodedFrames:
        """Encode the frames in one batch. If that fails, halve it until the unreadable ones are found."""
        pictures = self._pictures_of(frames)
        if not pictures:
            return EncodedFrames(frames, None)
        try:
            return EncodedFrames(frames, self.encoder.observe(pictures, len(frames)))
        except ValueError as error:
            if len(frames) == 1:
                return EncodedFrames([frames[0].as_unreadable(error)], None)
        middle = len(frames) // 2
        first = self._encode_here(frames[:middle])
        second = self._encode_here(frames[middle:])
        parts = [half.signals for half in (first, second) if half.signals is not None]
        signals = Signals.concatenate(parts) if parts else None
        return EncodedFrames(first.frames + second.frames, signals)


def _as_item(frame: Frame) -> Any:
    """Return a frame as a user's `preprocess_batch_fn` takes it: the path of its file, or a PIL image."""
    if not isinstance(frame.picture, EncodedPicture):
        return as_pil_image(frame.picture)
    if frame.is_image_file:
        return frame.picture.filename
    return Image.open(io.BytesIO(frame.picture.data)).convert("RGB")
