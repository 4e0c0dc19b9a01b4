"""Describes a measured fault in words.

Each function is the `FaultKind.describe` of the kind that it is named after. It returns the phrase that
follows the kind's name in an explanation, as in "brightness: darker by about 20 in 255 levels".
"""

from __future__ import annotations

import numpy as np

from .base import Change

_WASHED_OUT = np.exp(-0.5)  # Colours with less of their saturation than this are called washed out.
_FAR = 1.5  # A layout that changed by so many standard deviations has moved "by a lot".
# An estimate of strength can overshoot, so a description quotes at most a possible value.
_MAX_CLEAR_SHARE = 0.9
_MAX_QUALITY = 95
# Evenly spaced around the plane of the two colour differences, from the blue axis toward the red one.
_HUES = ["blue", "magenta", "red", "yellow", "green", "cyan"]


def blur(change: Change) -> str:
    if change.is_sharper:
        return "less of it, the images are sharper than the reference"
    return f"softer than the reference, as if smoothed over about {change.strength:.1f} pixels"


def noise(change: Change) -> str:
    return f"grainier than the reference, by about {change.strength:.0f} in 255 levels"


def geometry(change: Change) -> str:
    if change.move:
        return change.move
    if change.layout_change > _FAR:
        return "moved, turned, zoomed or mirrored, by a lot"
    return "moved, turned, zoomed or mirrored"


def brightness(change: Change) -> str:
    direction = "brighter" if change.brightness > 0 else "darker"
    return f"{direction} by about {abs(change.brightness):.0f} in 255 levels"


def contrast(change: Change) -> str:
    direction = "higher" if change.contrast > 1 else "lower"
    return f"{direction}, about {change.contrast:.2f} times the reference's"


def haze(change: Change) -> str:
    clear_share = min(change.strength, _MAX_CLEAR_SHARE)
    return (
        "a veil over the picture, as from fogged or dirty glass, that leaves about "
        f"{clear_share:.0%} of its contrast"
    )


def colour(change: Change) -> str:
    if change.saturation < _WASHED_OUT:
        return "washed out, with little or no saturation"
    hue = "some channels"
    if len(change.colour_cast) == 2:  # RGB has two colour planes.
        toward_blue, toward_red = change.colour_cast
        turns = np.arctan2(toward_red, toward_blue) / (2 * np.pi)
        hue = _HUES[round(turns * len(_HUES)) % len(_HUES)]
    return f"a cast toward {hue}, of about {np.linalg.norm(change.colour_cast):.0f} in 255 levels"


def compression(change: Change) -> str:
    quality = min(change.strength, _MAX_QUALITY)
    return f"heavier than the reference's, like JPEG at a quality of about {quality:.0f}"


def obstruction(change: Change) -> str:
    if change.place:
        return change.place
    side = min(change.strength, 1)
    return f"patches that hide about {side**2:.0%} of the frame"


def unsure(change: Change) -> str:
    return "a fault of no known kind" if change.is_fault else "a change with no clear cause"
