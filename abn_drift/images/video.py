"""Video files as a source of images. They need PyAV, from the extra `watch`."""

from __future__ import annotations

import math
import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import datetime, tzinfo
from typing import Any

import numpy as np

from . import times
from .decoding import duration, frame_rate, open_container, pyav, reason, sampled
from .held import DeepFrame, as_pil_image
from .names import NamedTime, most_exact_time, time_in

_CONTAINERS = """
    .3g2 .3gp .asf .avi .divx .dv .f4v .flv .gxf .ivf .m2t .m2ts .m4v .mj2 .mkv .mov .mp4 .mpeg .mpg
    .mts .mxf .nut .ogv .qt .rm .rmvb .ts .vob .webm .wmv .wtv .y4m"""
_RECORDERS_FORMATS = ".dav .ifv .ser .cine"
_RAW_STREAMS = ".264 .265 .avc .h264 .h265 .hevc .m1v .m2v .mjpeg .mjpg .obu"
# The files that are taken for videos.
SUFFIXES = {*_CONTAINERS.split(), *_RECORDERS_FORMATS.split(), *_RAW_STREAMS.split()}

# A creation time up to this year is not believed, since cameras with no clock write 1904 or 1970.
_LAST_IMPLAUSIBLE_YEAR = 1990


@dataclass(frozen=True)
class Video:
    """A video file, which can be passed wherever a source of images is taken.

    A video's path is a source too, and gives every frame. Wrap the path in this class to take fewer.

    A frame's time is its timestamp, counted from the start of the video. The start is the date and time in
    the file's name, or else the creation time in its metadata. Without either, the video is taken to end
    when the file was last modified.

    Parameters
    ----------
    path : str or path-like
        The file, in any format that FFmpeg reads.
    fps : float, optional
        The most frames to take from each second. By default every frame is taken.

    Raises
    ------
    ValueError
        If `fps` is not a finite number above 0.
    """

    path: str | os.PathLike[str]
    fps: float | None = None

    def __post_init__(self) -> None:
        if self.fps is not None and not 0 < self.fps < math.inf:
            raise ValueError(f"Expected fps to be a number above 0, got {self.fps!r}.")

    def __iter__(self) -> Iterator[Any]:
        """Yield upright frames: RGB PIL images, or a `DeepFrame` for each if they have over 8 bits.

        The `filename` of each is a `Stamped` name, with its time.
        """
        file_name = os.path.basename(self.path)
        start = self.start(time_in(os.fspath(self.path)))
        with self.opened() as container:
            for offset, frame in sampled(container, self.fps):
                image = frame if isinstance(frame, DeepFrame) else as_pil_image(frame)
                image.filename = times.Stamped.of(f"{file_name} at {offset:.2f} s", start + offset)
                yield image

    @contextmanager
    def opened(self) -> Iterator[Any]:
        """Yield PyAV's container. An error in the block becomes a `ValueError` that names the file."""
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

    def duration(self) -> float:
        """Return the length of the video in seconds."""
        with self.opened() as container:
            return _length(container)

    def start(self, named: NamedTime, zone: tzinfo | None = None) -> float:
        """Return the time of the first frame, in seconds since 1970 on the camera's clock.

        Parameters
        ----------
        named : NamedTime
            The time in the video's path. If it is exact, the file is not opened.
        zone : tzinfo, optional
            The camera's time zone. The default is this machine's.
        """
        if named.is_exact:
            return named.time
        with self.opened() as container:
            created = _creation_time(container, zone)
            length = _length(container)
        modified = times.from_timestamp(os.path.getmtime(self.path), zone)
        return most_exact_time(named, created, modified - length)


def is_video(path: Any) -> bool:
    """Return whether a path has the suffix of a video."""
    return os.path.splitext(path)[1].lower() in SUFFIXES


def is_video_file(path: Any) -> bool:
    """Return whether a path has the suffix of a video, and is not a folder of such a name."""
    return is_video(path) and not os.path.isdir(path)


def _length(container: Any) -> float:
    """Return an open video's length in seconds. A raw stream states none, so its frames are counted."""
    stream = container.streams.video[0]
    stated = duration(container)
    if stated > 0:
        return stated
    n_frames = sum(1 for packet in container.demux(stream) if packet.size)
    return n_frames / frame_rate(stream)


def _creation_time(container: Any, zone: tzinfo | None) -> float:
    """Return the creation time in a video's metadata, or NaN if it has no plausible one."""
    try:
        text = container.metadata["creation_time"]
        created = datetime.fromisoformat(text.replace("Z", "+00:00"))
        if created.year <= _LAST_IMPLAUSIBLE_YEAR:
            return np.nan
        return times.from_timestamp(created.timestamp(), zone)
    except (KeyError, ValueError):
        return np.nan
