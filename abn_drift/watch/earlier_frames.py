"""The frames that a folder has given earlier, from which its feed can be learnt again."""

from __future__ import annotations

import math
import os
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import numpy as np

from ..calibration.infer import MIN_DISTINCT_IMAGES
from ..images.decoding import sampled
from ..images.held import EncodedPicture
from ..images.video import Video, is_video_file
from ..online.pace import Pace
from ..store.history import FeedRecord, History, TrainingFrame
from .frames import Frame
from .options import Span
from .sampling import Sampling
from .thumbnails import hour_of_day, make_thumbnail
from .training_frames import TrainingFrames, stride_for


class Moment(NamedTuple):
    """A frame's feed `time`, the name of its `file`, and in a video its `offset` in seconds."""

    time: float
    file: bytes
    offset: float | None = None


class Gathered(NamedTuple):
    """What `gather` has read.

    Attributes
    ----------
    frames : list of TrainingFrame
        Their files have been written.
    thumbnails : list of (float, bytes)
        The time and the JPEG of one frame for each hour of the day.
    pace : Pace
        The pace of a feed that has just given all the chosen frames.
    """

    frames: list[TrainingFrame]
    thumbnails: list[tuple[float, bytes]]
    pace: Pace


def moments(
    history: History, feed: int, since: float | None, until: float | None, fps: float | None
) -> list[Moment]:
    """Return the frames between two feed times whose files are still there, in order of time.

    A time that is None sets no limit. `fps` is the user's option.
    """
    first = -math.inf if since is None else since
    last = math.inf if until is None else until
    # A file and its copies were read only once, so only one of them is kept.
    files = {(file.time, file.checksum): file for file in history.files.at_hand(feed, first, last)}
    found = []
    for file in files.values():
        if file.offset < 0:
            found.append(Moment(file.time, file.name))
        else:
            rate = Sampling.of_recording(fps, file.offset, is_whole_feed=len(files) == 1).fps
            offsets = np.arange(0, file.offset, 1 / rate).tolist()
            found += [Moment(file.time + offset, file.name, offset) for offset in offsets]
    return sorted(
        (each for each in found if first <= each.time <= last), key=lambda each: each.time
    )


def count_filling(span: Span, in_order: Sequence[Moment]) -> int:
    """Return how many moments from the first on fill a span. Their order may run back in time."""
    within = sum(abs(each.time - in_order[0].time) < span.seconds for each in in_order)
    return max(within, span.images, MIN_DISTINCT_IMAGES)


def chosen(
    history: History, feed: FeedRecord, span: Span, fps: float | None
) -> tuple[list[Moment], bool]:
    """Return the earlier frames of a feed's chosen dates, and whether no later ones are to be learnt.

    With only one date, the `span` gives the other.
    """
    since, until = feed.chosen_since, feed.chosen_until
    found = moments(history, feed.id, since, until, fps)
    if until is None:
        n_needed = count_filling(span, found)
        return found[:n_needed], n_needed < len(found)
    if since is None:
        found = found[-count_filling(span, found[::-1]) :]
    return found, until <= (feed.last_time or 0)


def gather(
    source: str, in_order: Sequence[Moment], fps: float | None, sample: TrainingFrames
) -> Gathered:
    """Write an even sample of earlier frames as training frames, less any that cannot be read any more.

    `fps` is the user's option.
    """
    in_order = in_order[:: _moments_per_frame(source, in_order, fps)]
    frames: list[TrainingFrame] = []
    thumbnails = {}
    for number in range(0, len(in_order), stride_for(len(in_order))):
        try:
            frame = _read(source, in_order[number], fps)
        except (OSError, ValueError):
            continue
        if frame.offset is not None and frames and frame.time <= frames[-1].time:
            continue  # Key frames come unevenly, so this one was the nearest to the last moment too.
        frames.append(sample.write(frame, number, f"earlier-{number}"))
        hour = hour_of_day(frame.time)
        if hour not in thumbnails:
            with suppress(ValueError):
                thumbnails[hour] = frame.time, make_thumbnail(frame.shown)
    pace = Pace()
    for moment in in_order:
        pace.advance(moment.time, is_file=moment.offset is None)
    return Gathered(frames, list(thumbnails.values()), pace)


def _moments_per_frame(source: str, in_order: Sequence[Moment], fps: float | None) -> int:
    """Return how many moments lie between two frames that are taken. Key frames may be seconds apart."""
    first = in_order[0]
    if first.offset is None or len(in_order) == 1:
        return 1
    with suppress(OSError, ValueError):
        one = _read(source, first, fps)
        assert one.offset is not None
        step = max(in_order[1].time - first.time, 1e-3)
        other = _read(source, Moment(one.time + step, first.file, one.offset + step), fps)
        return max(round((other.time - one.time) / step), 1)
    return 1


def _read(source: str, moment: Moment, fps: float | None) -> Frame:
    """Read the frame at a moment, or a video's next. It raises an `OSError` or a `ValueError`."""
    is_whole_feed = is_video_file(source)
    path = os.path.join(
        os.path.dirname(source) if is_whole_feed else source, os.fsdecode(moment.file)
    )
    if moment.offset is None:
        return Frame(EncodedPicture(path, Path(path).read_bytes()), moment.time)
    rate, key_gap = Sampling.of_recording(fps, Video(path).duration(), is_whole_feed)
    with Video(path).opened() as container:
        after = moment.offset - 1 / rate
        pictures = sampled(container, rate, after, skip_broken=True, longest_key_gap=key_gap)
        for offset, picture in pictures:
            return Frame(picture, moment.time + offset - moment.offset, offset=offset)
    raise ValueError(f"Expected a frame at {moment.offset:.0f} s in {path}, got none.")
