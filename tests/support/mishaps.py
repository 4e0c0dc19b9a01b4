"""Gross faults of the made-up camera, and a feed that takes its frames as `watch` would."""

import numpy as np
from scipy import ndimage

from abn_drift.images.times import DAY as SECONDS_A_DAY
from abn_drift.online.session import Opened, Session
from abn_drift.recording.encoders import with_view_signals
from support.feeds import DAY, to_bytes


def moved(x, by=2):
    return np.roll(x, by, 2)


def elsewhere(x):
    """Another scene, in the same light."""
    rng = np.random.default_rng(99)
    scene = 1 + 2.5 * ndimage.gaussian_filter(rng.normal(size=x.shape[1:]), (1, 1, 1))
    return to_bytes(scene * x.mean((1, 2), keepdims=True) + rng.normal(0, 1.5, x.shape))


def covered(x, share=0.5):
    """The left part is hidden by something dark and flat."""
    out = x.copy()
    width = round(share * x.shape[2])
    out[:, :, :width] = to_bytes(np.random.default_rng(0).normal(25, 1.5, out[:, :, :width].shape))
    return out


def with_glare(x):
    down, across = np.mgrid[: 1 : x.shape[1] * 1j, : 1 : x.shape[2] * 1j]
    opacity = 0.7 * np.exp(-((down - 0.4) ** 2 + (across - 0.6) ** 2) / 0.03)[..., None]
    return to_bytes((1 - opacity) * x + 255 * opacity)


def with_dark_corners(x):
    down, across = np.mgrid[: 1 : x.shape[1] * 1j, : 1 : x.shape[2] * 1j]
    return to_bytes(x * (1 - 0.9 * ((down - 0.5) ** 2 + (across - 0.5) ** 2))[..., None])


def is_night(x):
    """The last third of each day is night."""
    return (np.arange(len(x)) % DAY >= 8)[:, None, None, None]


def with_grey_nights(x):
    """At night the camera's own lamp shows the view, in grey."""
    return to_bytes(np.where(is_night(x), 0.35 * x.mean(3, keepdims=True), x))


def with_web_at_night(x):
    strands = np.zeros(x.shape[1:3])
    strands[3::7] = 1
    return to_bytes(
        np.where(is_night(x), x + 150 * ndimage.gaussian_filter(strands, 0.6)[..., None], x)
    )


def hourly(numbers):
    """Return the times of frames that come each hour, for twelve hours a day."""
    return numbers // DAY * SECONDS_A_DAY + (6.0 + numbers % DAY) * 3600


def each_second(numbers):
    return 12 * 3600.0 + numbers


class Feed:
    """Gives frames to a session. `clock` turns their numbers into times."""

    def __init__(self, cd, clock=hourly, is_learnt=True):
        core = cd._core
        self.encoder = with_view_signals(core.encoder)
        self.clock = clock
        references = core.references if is_learnt else None
        self.session = Session.start(core.reference.scaler.shape, core.settings, references)

    def events(self, x):
        times = self.clock(self.session.pace.count + np.arange(len(x)))
        return self.session.push(self.encoder.observe(x, 64).with_columns({"time": times}))

    def incidents(self, x):
        return summary(self.events(x))


def summary(events):
    """Return each event's incident, with its cause or "ended"."""
    return [
        (event.incident.number, event.incident.kind if isinstance(event, Opened) else "ended")
        for event in events
    ]
