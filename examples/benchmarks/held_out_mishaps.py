"""Six more gross mishaps, held out as a test. They take and return frames as those in `mishaps` do."""

from functools import cache
from io import BytesIO

import numpy as np
from mishaps import HIDDEN, MOVED, Mishap
from PIL import Image, ImageDraw, ImageFont
from scipy import ndimage


def _picture(frame):
    return Image.fromarray(np.clip(frame, 0, 255).astype(np.uint8))


def starved_bitrate(frame, hour, rng):
    """The stream's bitrate was capped far too low, and the picture breaks up into flat blocks."""
    stream = BytesIO()
    _picture(frame).save(stream, "JPEG", quality=4)
    return np.asarray(Image.open(stream), float)


def squeezed(frame, hour, rng):
    """A firmware update changed the aspect ratio, and the recorder squeezes the view between black bars."""
    height, width = frame.shape[:2]
    bar = width // 8
    narrow = _picture(frame).resize((width - 2 * bar, height), Image.BILINEAR)
    return np.pad(np.asarray(narrow), [(0, 0), (bar, bar), (0, 0)]).astype(float)


@cache
def _menu(height, width):
    """Return how much of the scene shows through the menu, and the light that the menu adds."""
    rows = {
        "MAIN MENU": "",
        "LENS": "MANUAL",
        "EXPOSURE": "AUTO",
        "BACKLIGHT": "OFF",
        "WHITE BAL": "ATW",
        "DAY/NIGHT": "AUTO",
        "EXIT": "SAVE",
    }
    picture = Image.new("LA", (640, 480))
    draw, font = ImageDraw.Draw(picture), ImageFont.load_default(32)
    draw.rectangle([130, 80, 510, 390], (0, 90))
    for row, texts in enumerate(rows.items()):
        for left, text in zip((145, 360), texts):
            place = (left, 90 + 42 * row)
            draw.text(place, text, (0, 255), font, stroke_width=3)
            draw.text(place, text, (240, 255), font, stroke_width=1)
    layers = np.asarray(picture.resize((width, height), Image.BOX), float)
    opacity = layers[..., 1:] / 255
    return 1 - opacity, opacity * layers[..., :1]


def menu_left_open(frame, hour, rng):
    """The joystick on the camera's cable jammed, and the setup menu stays on top of the picture."""
    clear, letters = _menu(*frame.shape[:2])
    return clear * frame + letters


@cache
def _scaffold(height, width):
    """Return how much of the scene shows past the scaffold, and the share of light that it reflects."""
    tubes = [
        (0.0, 0.30, 1.0, 0.24),
        (0.0, 0.72, 1.0, 0.76),
        (0.23, 0.95, 0.76, 0.05),
        (0.24, 0.0, 0.21, 1.0),
        (0.73, 0.0, 0.77, 1.0),
    ]
    picture = Image.new("LA", (width, height))
    draw = ImageDraw.Draw(picture)
    for tube in tubes:
        ends = (np.reshape(tube, (2, 2)) * 1.1 - 0.05) * [width, height]
        for thickness, shade in (0.05, 70), (0.03, 130), (0.012, 210):
            draw.line(ends.ravel().tolist(), (shade, 255), round(thickness * width))
    layers = ndimage.gaussian_filter(np.asarray(picture) / 255, (width / 300, width / 300, 0))
    return 1 - layers[..., 1:], layers[..., :1]


def scaffolding(frame, hour, rng):
    """Builders put up a scaffold two metres from the camera, and its steel tubes cross the view."""
    clear, steel = _scaffold(*frame.shape[:2])
    light = 15 + frame[::4, ::4].mean(axis=(0, 1))
    return clear * frame + steel * light


def negative(frame, hour, rng):
    """The video pair was reconnected the wrong way round, and light and dark have changed places."""
    luminance = frame @ [0.299, 0.587, 0.114]
    return np.clip(frame + (255 - 2 * luminance)[..., None], 0, 255)


def torn_lines(frame, hour, rng):
    """A corroded connector weakened the sync pulses, and each line starts early or late, so edges fray."""
    height, width = frame.shape[:2]
    wander = ndimage.gaussian_filter1d(rng.normal(size=height), height / 80)
    slip = width * (0.025 * wander / wander.std() + rng.normal(0, 0.008, height))
    columns = np.arange(width) - np.rint(slip).astype(int)[:, None]
    blanked = np.pad(frame, [(0, 0), (1, 1), (0, 0)])
    return blanked[np.arange(height)[:, None], np.clip(columns + 1, 0, width + 1)]


HELD_OUT = [
    Mishap(starved_bitrate, ("compression", "resolution")),
    Mishap(squeezed, (*MOVED, "resolution")),
    Mishap(menu_left_open, HIDDEN),
    Mishap(scaffolding, HIDDEN),
    Mishap(negative, ("brightness", "contrast", "colour", "wrong view")),
    Mishap(torn_lines, ("geometry", "noise")),
]
