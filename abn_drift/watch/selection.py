"""Which of a feed's first frames are learnt from, and the words for those that are not."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from ..calibration.infer import MIN_DISTINCT_IMAGES
from ..images.times import DAY
from ..online.screening import find_oddities
from ..recording.encoders import PixelEncoder
from ..store.history import Incident
from .frames import pixels_of
from .words import format_time

# An incident that ended sooner may have been a night in an unlit room, which must be learnt.
_LONGER_THAN_A_NIGHT = 0.75 * DAY
_NAMED_FRAMES = 3  # How many of the frames that are left out are named by their times.
_BATCH_SIZE = 32


class Selection(NamedTuple):
    """The frames to learn from, and a sentence on those that were `left_out`, if any were."""

    frames: list[Any]
    times: list[float]
    left_out: str | None


def select_frames(
    frames: list[Any],
    times: list[float],
    incidents: Sequence[Incident],
    encoder: PixelEncoder | None,
) -> Selection:
    """Leave out the frames that cannot be learnt, those of the feed's `incidents`, and the plainly odd ones.

    Raises a `ValueError` if too few are left.
    """
    when = np.array(times)
    formats = [_pixel_format_of(frame) for frame in frames]
    counts = Counter(filter(None, formats))
    usual = max(counts, key=counts.__getitem__, default=None)
    is_kept = np.array([each is not None and each == usual for each in formats])
    reasons = []
    if not is_kept.all():
        reasons.append(_describe_frames(when[~is_kept], "are damaged or have another depth"))
    n_usable = is_kept.sum()
    for incident in incidents:
        is_within = _is_spoilt_by(incident, when) & is_kept
        if is_within.any():
            is_kept &= ~is_within
            relation = "before" if incident.accepted else "of"
            reasons.append(f"the {is_within.sum()} frames {relation} incident {incident.id}")
    if not is_kept.any() or is_kept.sum() < min(n_usable, MIN_DISTINCT_IMAGES):
        raise ValueError(
            f"Expected at least {MIN_DISTINCT_IMAGES} frames without a fault, got {is_kept.sum()}. "
            "Mend the camera, or accept its view."
        )

    if encoder is not None:
        kept = np.flatnonzero(is_kept)
        signals = encoder.observe([frames[index] for index in kept], _BATCH_SIZE)
        odd = find_oddities(signals.with_columns({"time": when[kept]}), encoder.shape)
        is_kept[kept[odd.is_odd]] = False
        reasons += [f"{format_time(day).split()[0]} ({kind})" for day, kind in odd.days.items()]
        if len(odd.frames):
            reasons.append(_describe_frames(when[kept[odd.frames]], "show something else"))

    left_out = f"Learning left out {'; '.join(reasons)}." if reasons else None
    return Selection(
        [frames[index] for index in np.flatnonzero(is_kept)], when[is_kept].tolist(), left_out
    )


def _is_spoilt_by(incident: Incident, times: np.ndarray) -> np.ndarray:
    if incident.status == "fault" and incident.view == 0:
        # It was accepted while the feed was learning, so its view has replaced the earlier one.
        return times < incident.start
    if incident.status != "fault" or incident.accepted or incident.is_relearnt:
        return np.zeros(len(times), bool)
    end = np.inf if incident.end is None else incident.end
    is_long = end - incident.start >= _LONGER_THAN_A_NIGHT
    return is_long & (times >= incident.start) & (times < end)


def _pixel_format_of(picture: Any) -> tuple[np.dtype, int] | None:
    """Return what a reference's frames must share, which is their type and any further bands, or None."""
    try:
        pixels = pixels_of(picture)
    except ValueError:
        return None
    return pixels.dtype, max(pixels.shape[2], 3)


def _describe_frames(times: np.ndarray, fault: str) -> str:
    named = ", ".join(format_time(time) for time in times[:_NAMED_FRAMES])
    more = " and later" if len(times) > _NAMED_FRAMES else ""
    return f"{len(times)} frame(s) that {fault}, at {named}{more}"
