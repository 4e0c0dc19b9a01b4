"""Which of a video's or a stream's frames are taken."""

from __future__ import annotations

from typing import NamedTuple

from ..images.decoding import key_frame_of
from ..online.session import Session
from ..store.history import FeedRecord
from .frames import Frame
from .options import DEFAULT_FPS, Options

_LONGEST_KEY_GAP = 10.0  # Seconds. With rarer key frames, a fault would be found too late.
_SHORT_RECORDING = 180  # Seconds. Up to this length all frames are decoded.
# From one video file, which is all that its feed has, so many frames are taken if it is short, and at least
# so many key frames if it is not. Half of those are just enough to learn from.
_FRAMES_OF_A_VIDEO = 1000
_KEY_FRAMES_OF_A_VIDEO = 90
_PERIODS_OF_TRIAL = 3


def asked_fps(feed: FeedRecord, options: Options) -> float | None:
    """Return the rate at which all of a feed's frames are sampled, or None if key frames will do."""
    return options.fps or (DEFAULT_FPS if feed.takes_all_frames else None)


def fails_trial(feed: FeedRecord, session: Session, frame: Frame) -> bool:
    """Return whether a key frame that a session has just taken shows that its key frames will not do.

    A codec gives them more bits than other frames, so a reference of those may find them sharper or noisier.
    That shows within the first periods, as a change that would become a false incident. A codec never hides
    or moves the view, so a disturbed view counts as a real fault, and does not end the trial.
    """
    if key_frame_of(frame.shown) is None:
        return False
    if feed.key_frames_since is None:
        feed.key_frames_since = frame.time
    is_on_trial = frame.time - feed.key_frames_since < _PERIODS_OF_TRIAL * session.period
    return is_on_trial and session.has_unconfirmed_change and not session.is_view_disturbed


class Sampling(NamedTuple):
    """The arguments of `images.decoding.sampled` of the same names."""

    fps: float
    longest_key_gap: float | None = None

    @classmethod
    def of_stream(cls, fps: float | None) -> Sampling:
        """Return the sampling of a live stream, given the feed's `asked_fps`."""
        return cls(fps) if fps else cls(DEFAULT_FPS, _LONGEST_KEY_GAP)

    @classmethod
    def of_recording(
        cls, fps: float | None, seconds: float, is_whole_feed: bool = False
    ) -> Sampling:
        """Return the sampling of a recording that lasts so many seconds."""
        if fps:
            return cls(fps)
        if not is_whole_feed:
            return cls(DEFAULT_FPS, _LONGEST_KEY_GAP if seconds > _SHORT_RECORDING else None)
        if seconds > _SHORT_RECORDING:
            return cls(DEFAULT_FPS, min(_LONGEST_KEY_GAP, seconds / _KEY_FRAMES_OF_A_VIDEO))
        return cls(_FRAMES_OF_A_VIDEO / seconds if seconds else DEFAULT_FPS)
