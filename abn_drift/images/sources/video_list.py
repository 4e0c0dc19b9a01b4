"""One or more video files as a source."""

from __future__ import annotations

import os
from collections.abc import Iterable, Iterator
from typing import Any

from ..video import Video, is_video
from .base import Labelled, SourceAdapter, collate


class VideoListAdapter(SourceAdapter):
    """Reads the frames of videos, one video after another. Each is a path or a `Video`."""

    videos: list[Any]

    def __init__(self, videos: Iterable[Any]) -> None:
        self.videos = list(videos)

    @staticmethod
    def can_read(x: Any) -> bool:
        """Return whether `x` is a list or tuple of one or more videos, and of nothing else."""
        if not isinstance(x, (list, tuple)) or not x:
            return False
        return all(map(_is_video_or_its_path, x))

    def _read(self, size: int) -> Iterator[Labelled]:
        videos = (each if isinstance(each, Video) else Video(each) for each in self.videos)
        return collate(((frame, None) for video in videos for frame in video), size)


def _is_video_or_its_path(item: Any) -> bool:
    if isinstance(item, (str, os.PathLike)):
        return is_video(item)
    return isinstance(item, Video)
