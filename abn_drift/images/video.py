"""Reads a video's frames as PIL images that carry their time. It needs PyAV, from the extra `watch`."""

from __future__ import annotations

import math
import os
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import datetime
from typing import Any

import numpy as np
from PIL import Image

from . import times

# The files that are taken for videos.
SUFFIXES = {
    *(".avi", ".flv", ".m4v", ".mkv", ".mov", ".mp4", ".mpeg", ".mpg", ".mts", ".ts", ".webm"),
    *(".wmv", ".h264", ".h265", ".mjpeg"),
}

# A creation time up to this year is not believed, since cameras with no clock write 1904 or 1970.
_LAST_IMPLAUSIBLE_YEAR = 1990
# From this version on, which needs Python 3.11, PyAV takes any metadata, and refuses `metadata_errors`.
_FIRST_LENIENT_PYAV = 19
_DEFAULT_FRAME_RATE = 25  # Frames a second, as FFmpeg assumes where a stream states none.
# In seconds. Frames may come a little out of order, but a longer step back is a restarted clock.
_MAX_STEP_BACK = 1
_ROUNDING = 1e-6  # It keeps a frame at the very start of an interval out of the one before.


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
        """Yield upright RGB frames. The `filename` of each is a `Stamped` name, with its time."""
        file_name = os.path.basename(self.path)
        with self.opened() as container:
            start = self.start(container)
            for offset, image in sampled(container, self.fps):
                name = times.Stamped.of(f"{file_name} at {offset:.2f} s", start + offset)
                image.filename = name  # type: ignore[attr-defined]
                yield image

    @contextmanager
    def opened(self) -> Iterator[Any]:
        """Yield PyAV's container. A decoding error in the block becomes one that names the file."""
        av = pyav()
        try:
            # An absolute path is never taken for a URL, and a playlist in it may reach only files.
            path = os.path.abspath(self.path)
            with open_container(path, options={"protocol_whitelist": "file"}) as container:
                yield container
        except (av.FFmpegError, IndexError) as error:
            raise ValueError(
                f"Expected a whole video, but could not read {self.path}: {reason(error)}. Replace or "
                "remove it."
            ) from error

    def start(self, container: Any) -> float:
        """Return the time of the first frame, in seconds since 1970 on the camera's clock."""
        in_path = times.from_path(os.fspath(self.path))
        has_time_of_day = in_path % times.DAY > 0
        if has_time_of_day:
            return in_path
        created = _creation_time(container)
        if created is not None:
            return created
        if np.isfinite(in_path):
            return in_path
        return times.from_timestamp(os.path.getmtime(self.path)) - duration(container)


def is_video(path: Any) -> bool:
    """Return whether a path has the suffix of a video."""
    return os.path.splitext(path)[1].lower() in SUFFIXES


def open_container(source: str, **arguments: Any) -> Any:
    """Call `av.open`, so that it takes a source whose metadata are not UTF-8."""
    av = pyav()
    if int(av.__version__.split(".")[0]) < _FIRST_LENIENT_PYAV:
        arguments["metadata_errors"] = "ignore"
    return av.open(source, **arguments)


def pyav() -> Any:
    """Import PyAV, or say how to install it."""
    try:
        import av
    except ImportError:
        raise ImportError("Video needs PyAV. Install abn-drift with the extra [watch].") from None
    return av


def reason(error: Exception) -> str:
    """Describe an error of PyAV's without the video's address, which may hold a password."""
    return str(getattr(error, "strerror", None) or "it has no video stream")


def duration(container: Any) -> float:
    """Return the length of an open video in seconds, which is 0 for a live stream."""
    microseconds = container.duration or 0
    return max(microseconds, 0) / 1e6


def sampled(
    container: Any,
    fps: float | None,
    after: float = -1.0,
    skip_broken: bool = False,
    is_live: bool = False,
) -> Iterator[tuple[float, Image.Image]]:
    """Yield the first frame of each interval of 1 / `fps` seconds.

    Parameters
    ----------
    container : av.container.InputContainer
    fps : float or None
        None takes every frame.
    after : float
        The offset of the last frame that was taken already, for resuming a video.
    skip_broken : bool
        Whether to skip data that cannot be decoded. By default it raises.
    is_live : bool
        Whether the intervals must keep up with this machine's clock. A live stream needs that, since
        Motion JPEG has no timestamps, and FFmpeg assumes 25 frames a second for it.

    Yields
    ------
    offset : float
        Seconds from the start of the video.
    image : PIL image
        The frame, upright and in RGB.
    """

    def interval_of(seconds: float) -> float:
        return math.floor(seconds * fps + _ROUNDING) if fps else seconds

    last_taken = interval_of(after)
    began = time.monotonic()
    for offset, frame in _timed_frames(container, skip_broken):
        elapsed = max(offset, time.monotonic() - began) if is_live else offset
        if interval_of(elapsed) > last_taken:
            last_taken = interval_of(elapsed)
            yield offset, _upright_image(frame)


def _timed_frames(container: Any, skip_broken: bool) -> Iterator[tuple[float, Any]]:
    """Yield every frame with its seconds from the start, which run on if the clock restarts."""
    stream = container.streams.video[0]
    stream.codec_context.thread_type = "AUTO"
    origin = float((stream.start_time or 0) * stream.time_base)
    rate = float(stream.average_rate or stream.guessed_rate or _DEFAULT_FRAME_RATE)
    offset = 0.0
    for index, frame in enumerate(_decoded_frames(container, stream, skip_broken)):
        timestamp = index / rate if frame.time is None else frame.time
        if index > 0 and timestamp - origin < offset - _MAX_STEP_BACK:
            origin = timestamp - offset - 1 / rate
        offset = timestamp - origin
        yield offset, frame


def _decoded_frames(container: Any, stream: Any, skip_broken: bool) -> Iterator[Any]:
    for packet in container.demux(stream):
        try:
            frames = packet.decode()
        except pyav().InvalidDataError:
            if skip_broken:
                continue
            raise
        yield from frames


def _upright_image(frame: Any) -> Image.Image:
    # PyAV's `to_image` gives the same pixels, but more slowly.
    image = Image.fromarray(frame.to_ndarray(format="rgb24"))
    return image.rotate(frame.rotation, expand=True) if frame.rotation else image


def _creation_time(container: Any) -> float | None:
    """Return the creation time in a video's metadata, if it has a plausible one."""
    try:
        text = container.metadata["creation_time"]
        created = datetime.fromisoformat(text.replace("Z", "+00:00"))
        if created.year <= _LAST_IMPLAUSIBLE_YEAR:
            return None
        return times.from_timestamp(created.timestamp())
    except (KeyError, ValueError):
        return None
