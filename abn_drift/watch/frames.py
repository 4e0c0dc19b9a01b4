"""A feed's frames, and the interface of the readers that give them."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np

from ..images import pictures
from ..images.files import common_form, name_of


class Frame(NamedTuple):
    """One image of a feed. Without a picture, it says that a file is finished or cannot be read.

    Attributes
    ----------
    picture : EncodedPicture or DecodedFrame or DeepFrame or None
        The bytes of an image file, or a video's decoded frame. It is None where there is no image.
    time : float
        Its feed time: seconds since 1970 on the camera's clock.
    file : bytes or None
        The name of the file that it comes from, within a watched folder.
    offset : float or None
        Its seconds from the start of a recording.
    problem : str or None
        Why the file cannot be read.
    original : picture or None
        The picture as it came, if its feed's ignored areas have since been painted over.
    """

    picture: Any
    time: float
    file: bytes | None = None
    offset: float | None = None
    problem: str | None = None
    original: Any = None

    @property
    def shown(self) -> Any:
        """The picture as the user is to see it."""
        return self.picture if self.original is None else self.original

    @property
    def is_image_file(self) -> bool:
        """Whether it is a file of its own, and no part of a video or a stream."""
        return self.file is not None and self.offset is None

    def as_unreadable(self, error: Exception) -> Frame:
        """Return this frame without its picture, and with the error as its problem."""
        return self._replace(picture=None, problem=str(error))


def n_bytes_of(picture: Any) -> int:
    """Return about how much memory a frame's picture takes."""
    if picture is None:
        return 0
    return len(picture.data) if hasattr(picture, "data") else picture.pixels.nbytes


def pictures_of(frames: Iterable[Frame]) -> list[Any]:
    """Return the pictures of those frames that have one."""
    return [frame.picture for frame in frames if frame.picture is not None]


def pixels_of(picture: Any) -> np.ndarray:
    """Decode a picture to shape (height, width, channels), or raise a `ValueError` that names it."""
    pixels = pictures.load(picture, common_form([picture]))[0]
    if pixels.dtype.kind == "f" and not np.isfinite(pixels).all():
        raise ValueError(f"Expected finite pixels in {name_of(picture)}, got NaN or infinity.")
    return pixels[0]


class FrameReader(ABC):
    """Reads the frames of one source in a thread of its own, and remembers how far it has come.

    Attributes
    ----------
    fps : float
        How many frames are taken from each second of video.
    is_live : bool
        Whether frames are dated as they arrive, and are lost if nobody takes them.
    path : str or None
        The folder or file, if the source is one. Only then can earlier frames be read again.
    is_starting : bool
        Whether the source has yet to be looked at, so that nothing is known of what it holds.
    problem : str or None
        Why the source cannot be read at present.
    remark : str or None
        What the user should know of a source that can be read, such as what is left out of it.
    is_video_file : bool
        Whether the source is one video file.
    video_seconds : float or None
        The duration of that file. It is known before the first frame comes.
    """

    fps: float
    is_live: bool = False
    path: str | None = None
    is_starting: bool = False
    problem: str | None = None
    remark: str | None = None
    is_video_file: bool = False
    video_seconds: float | None = None

    @property
    @abstractmethod
    def is_drained(self) -> bool:
        """Whether nothing more is to come, when `watch` runs with `--once`."""

    @abstractmethod
    def take(self, count: int) -> list[Frame]:
        """Return at most `count` of the next frames, in order of time, without waiting for long.

        It is called again only when all those have been marked as read.
        """

    @abstractmethod
    def mark_read(self, frame: Frame) -> None:
        """Record that a frame has been dealt with, in the transaction that counts it."""

    @abstractmethod
    def close(self) -> None:
        """Let go of the source."""
