"""Gross mishaps of a fixed camera, which anyone sees at a glance. The product simulates none of them.

Each takes one frame, as floats of shape (height, width, 3) on a 0-255 scale, the hour of the day and a
random generator. It returns the frame as the camera would give it before its encoder.
"""

from collections.abc import Callable
from functools import cache
from typing import NamedTuple

import numpy as np
from PIL import Image, ImageDraw
from scipy import ndimage
from skimage import data

SENSOR_NOISE = 2  # In levels.


class Mishap(NamedTuple):
    """`causes` are those that count as right. A mishap that `hides_view` must never pass unannounced."""

    apply: Callable
    causes: tuple[str, ...]
    hides_view: bool = False
    needs_nights: bool = False


def is_night(hour):
    return hour >= 20 or hour < 6


def coordinates(frame):
    """Return each pixel's place down and across, from 0 to 1, each of shape (height, width, 1)."""
    height, width = frame.shape[:2]
    down, across = np.mgrid[: 1 : height * 1j, : 1 : width * 1j]
    return down[..., None], across[..., None]


def lit_like(picture, frame, rng):
    return picture * frame.mean() / picture.mean() + rng.normal(0, SENSOR_NOISE, frame.shape)


@cache
def _photograph(height, width):
    return np.asarray(Image.fromarray(data.coffee()).resize((width, height)), float)


def another_view(frame, hour, rng):
    return lit_like(_photograph(*frame.shape[:2]), frame, rng)


def a_wall(frame, hour, rng):
    _, across = coordinates(frame)
    return lit_like((0.8 + 0.4 * across) * [1.1, 1.0, 0.85], frame, rng)


def panned_by_a_third(frame, hour, rng):
    """What comes into view is the mirror image of the edge beside it."""
    move = frame.shape[1] // 3
    return np.pad(frame, [(0, 0), (0, move), (0, 0)], "reflect")[:, move:]


def upside_down(frame, hour, rng):
    return frame[::-1, ::-1]


def half_covered(frame, hour, rng):
    _, across = coordinates(frame)
    cover = np.clip((0.5 - across) / 0.06 + 0.5, 0, 1)
    return (1 - cover) * frame + cover * frame.mean() / 4


def pink_by_day(frame, hour, rng):
    if is_night(hour):
        return frame
    grey = frame.mean(2, keepdims=True)
    return (grey + (frame - grey) / 2) * [1.25, 0.9, 1.15]


@cache
def _strands(height, width):
    rng = np.random.default_rng(0)
    picture = Image.new("L", (width, height))
    for left, right in rng.uniform(-0.2, 1.2, (9, 2)):
        ImageDraw.Draw(picture).line([0, left * height, width, right * height], 255, width=2)
    return ndimage.gaussian_filter(np.asarray(picture) / 255, 1)[..., None]


def web_at_night(frame, hour, rng):
    if not is_night(hour):
        return frame
    strands = _strands(*frame.shape[:2])
    return (1 - strands) * frame + strands * 220


def glare(frame, hour, rng):
    down, across = coordinates(frame)
    aspect = frame.shape[0] / frame.shape[1]
    distance = np.hypot((down - 0.4) * aspect, across - 0.6)
    opacity = 0.8 * np.exp(-np.log(2) * (distance / 0.125) ** 2)
    return (1 - opacity) * frame + opacity * 255


def dark_corners(frame, hour, rng):
    down, across = coordinates(frame)
    return frame * (1 - 0.9 * ((down - 0.5) ** 2 + (across - 0.5) ** 2))


LOST, MOVED, HIDDEN = ("wrong view",), ("geometry", "wrong view"), ("local obstruction",)
NINE = [
    Mishap(another_view, LOST, hides_view=True),
    Mishap(a_wall, LOST, hides_view=True),
    Mishap(panned_by_a_third, MOVED, hides_view=True),
    Mishap(upside_down, MOVED, hides_view=True),
    Mishap(half_covered, HIDDEN, hides_view=True),
    Mishap(pink_by_day, ("colour",)),
    Mishap(web_at_night, HIDDEN, needs_nights=True),
    Mishap(glare, HIDDEN),
    Mishap(dark_corners, (*HIDDEN, "brightness")),
]


def nudged(frame, hour, rng):
    """The view moves sideways by 2% of its width."""
    move = round(0.02 * frame.shape[1])
    return np.pad(frame, [(0, 0), (move, 0), (0, 0)], "edge")[:, :-move]


def tipped(frame, hour, rng):
    """The view moves up by a tenth of its height."""
    move = frame.shape[0] // 10
    return np.pad(frame, [(0, move), (0, 0), (0, 0)], "reflect")[move:]


SMALL_MOVES = [Mishap(nudged, MOVED), Mishap(tipped, MOVED)]


def zoomed_in(frame, hour, rng):
    """After a power cut, the motorised lens came back at twice its focal length."""
    height, width = frame.shape[:2]
    middle = (width / 4, height / 4, 3 * width / 4, 3 * height / 4)
    picture = Image.fromarray(np.clip(frame, 0, 255).astype(np.uint8))
    return np.asarray(picture.resize((width, height), Image.BICUBIC, middle), float)


def burnt_out_by_day(frame, hour, rng):
    """The iris stuck wide open, so that daylight is overexposed by four stops."""
    if is_night(hour):
        return frame
    return np.minimum(frame * 16 ** (1 / 2.2), 255)


def fogged_housing(frame, hour, rng):
    """The housing's seal failed, and a film of condensation scatters most of the light into a milky veil."""
    glow = ndimage.uniform_filter(frame, (frame.shape[0] // 4, frame.shape[0] // 4, 0))
    veil = 0.4 * glow + 0.6 * frame.mean() + 45
    opacity = rng.normal(0.75, 0.015)
    return (1 - opacity) * frame + opacity * veil


@cache
def _splashes(height, width):
    rng = np.random.default_rng(1)
    lumps = sum(
        size * ndimage.gaussian_filter(rng.normal(size=(height, width)), size * width)
        for size in (0.01, 0.025)
    )
    return ndimage.gaussian_filter(1.0 * (lumps > np.quantile(lumps, 0.75)), width / 200)[..., None]


def mud_splashes(frame, hour, rng):
    """Splashes of mud dried all over the window, and cover a quarter of it."""
    mud = _splashes(*frame.shape[:2])
    infrared = np.abs(frame[..., 0] - frame[..., 2]).mean() < 1
    brown = 1 if infrared else np.array([1.25, 0.95, 0.6])
    return (1 - mud) * frame + mud * brown * (10 + 0.3 * frame.mean(axis=(0, 1)))


def hum_bars(frame, hour, rng):
    """The power supply's capacitor dried out, and its ripple lays light and dark bars across the picture."""
    down, _ = coordinates(frame)
    ripple = np.sin(2 * np.pi * 5 * down + rng.normal(0, 0.2))
    return np.clip(frame * (1 + 0.2 * ripple) + 30 * ripple, 0, 255)


def smeared_bottom(frame, hour, rng):
    """Frames outgrew the stream's buffer: the decoder drags the last good row down the lower two fifths."""
    height = frame.shape[0]
    good = round(height * rng.uniform(0.58, 0.62))
    return np.pad(frame[:good], [(0, height - good), (0, 0), (0, 0)], "edge")


SIX = [
    Mishap(zoomed_in, MOVED, hides_view=True),
    Mishap(burnt_out_by_day, ("brightness", "contrast"), hides_view=True),
    Mishap(fogged_housing, ("haze", "contrast")),
    Mishap(mud_splashes, HIDDEN),
    Mishap(hum_bars, ("noise", "brightness", *HIDDEN)),
    Mishap(smeared_bottom, (*HIDDEN, "compression", "wrong view"), hides_view=True),
]
