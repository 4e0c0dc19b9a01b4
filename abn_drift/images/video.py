"""A video's frames as PIL images that know their time. It needs PyAV, from the extra `watch`."""

from __future__ import annotations

import math
import os
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from datetime import datetime
from typing import Any

import numpy as np
from PIL import Image

from . import times

SUFFIXES = {
    ".avi",
    ".flv",
    ".m4v",
    ".mkv",
    ".mov",
    ".mp4",
    ".mpeg",
    ".mpg",
    ".mts",
    ".webm",
    ".wmv",
}
SUFFIXES |= {".ts", ".h264", ".h265", ".mjpeg"}


@dataclass(frozen=True)
class Video:
    """A video file, as a source of images wherever one is taken. Its path alone gives every frame.

    A frame's time is its timestamp, counted from the date and time in the file's name, else from the video's
    own creation time, else so that it ends when the file was last modified.

    Parameters
    ----------
    path : path
    fps : float, optional
        The most frames to take from each second.
    """

    path: str | os.PathLike[str]
    fps: float | None = None

    def __post_init__(self) -> None:
        if self.fps is not None and not 0 < self.fps < math.inf:
            raise ValueError(f"Expected fps to be a number above 0, got {self.fps!r}.")

    def __iter__(self) -> Iterator[Image.Image]:
        with self.opened() as container:
            start, name = self.start(container), os.path.basename(self.path)
            for offset, image in sampled(container, self.fps):
                image.filename = times.Stamped.of(f"{name} at {offset:.2f} s", start + offset)  # type: ignore[attr-defined]
                yield image

    @contextmanager
    def opened(self) -> Iterator[Any]:
        """PyAV's container. Whatever goes wrong inside is put down to the file."""
        av = pyav()
        try:
            # An absolute path is never taken for a URL, and a playlist in it may reach no further.
            with av.open(
                os.path.abspath(self.path),
                options={"protocol_whitelist": "file"},
                metadata_errors="ignore",
            ) as container:
                yield container
        except (av.FFmpegError, IndexError) as error:
            raise ValueError(
                f"Expected a whole video, but could not read {self.path}: {reason(error)}. Replace or "
                "remove it."
            ) from error

    def start(self, container: Any) -> float:
        named = times.from_path(os.fspath(self.path))
        if named % times.DAY > 0:
            return named
        with suppress(KeyError, ValueError):
            created = datetime.fromisoformat(
                container.metadata["creation_time"].replace("Z", "+00:00")
            )
            if created.year > 1990:  # Cameras with no clock write 1904 or 1970.
                return times.from_timestamp(created.timestamp())
        modified = times.from_timestamp(os.path.getmtime(self.path)) - duration(container)
        return named if np.isfinite(named) else modified


def is_video(path: Any) -> bool:
    return os.path.splitext(path)[1].lower() in SUFFIXES


def pyav() -> Any:
    try:
        import av
    except ImportError:
        raise ImportError("Video needs PyAV. Install abn-drift with the extra [watch].") from None
    return av


def reason(error: Exception) -> str:
    """Without the address, which may hold a password."""
    return str(getattr(error, "strerror", None) or "it has no video stream")


def duration(container: Any) -> float:
    """In seconds; 0 for a live stream."""
    return max(container.duration or 0, 0) / 1e6


def sampled(
    container: Any,
    fps: float | None,
    after: float = -1.0,
    skip_broken: bool = False,
    is_live: bool = False,
) -> Iterator[tuple[float, Image.Image]]:
    """The first frame of each 1 / `fps` seconds, upright, with its seconds from the start.

    It goes on `after` the frame at that many seconds. A live stream's clock never lags this machine's, since
    Motion JPEG has no timestamps, and FFmpeg assumes 25 frames a second.
    """
    stream = container.streams.video[0]
    stream.thread_type = "AUTO"
    origin = float((stream.start_time or 0) * stream.time_base)
    rate, count = float(stream.average_rate or stream.guessed_rate or 25), 0

    def slot(offset: float) -> float:
        return math.floor(offset * fps + 1e-6) if fps else offset

    last, offset, began = slot(after), 0.0, time.monotonic()
    for packet in container.demux(stream):
        frames = []
        with suppress(*[pyav().InvalidDataError] * skip_broken):
            frames = packet.decode()
        for frame in frames:
            stamp, count = count / rate if frame.time is None else frame.time, count + 1
            if count > 1 and stamp - origin < offset - 1:  # The clock started again.
                origin = stamp - offset - 1 / rate
            offset = stamp - origin
            now = max(offset, time.monotonic() - began) if is_live else offset
            if slot(now) > last:
                # `to_image` gives the same, and takes four times as long.
                last, image = slot(now), Image.fromarray(frame.to_ndarray(format="rgb24"))
                yield offset, image.rotate(frame.rotation, expand=True) if frame.rotation else image
