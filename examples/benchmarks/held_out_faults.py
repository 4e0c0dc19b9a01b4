"""Eight moderate faults that were written after the detector was finished, and have changed nothing in it.

Each takes frames of shape (n, height, width, 3) and returns floats. Once one of them has led to a change of
the product it is no longer held out, and must give way to a new one.
"""

import numpy as np
from scipy import ndimage


def _grid(x):
    """Return each pixel's row and column from the centre, in halves of the frame's width."""
    height, width = x.shape[1:3]
    rows, columns = np.indices((height, width))
    return (rows - (height - 1) / 2) / (width / 2), (columns - (width - 1) / 2) / (width / 2)


def _magnified(planes, factor):
    """Enlarge planes of shape (n, height, width) about their centre, by a factor or by one for each pixel."""
    centre = (np.array(planes.shape[1:]) - 1)[:, None, None] / 2
    places = centre + (np.indices(planes.shape[1:]) - centre) / factor
    return np.stack(
        [ndimage.map_coordinates(plane, places, np.float32, 1, "nearest") for plane in planes]
    )


def colour_fringes(x):
    """A lens element has slipped, and the red picture is 1.5% larger than the others."""
    out = x.astype("f")
    out[..., 0] = _magnified(x[..., 0], 1.015)
    return out


def barrel(x):
    """The lens correction was switched off, and the sides of the picture bend in by 4%."""
    rows, columns = _grid(x)
    factor = 1 - 0.04 * (rows**2 + columns**2)
    return np.stack([_magnified(x[..., channel], factor) for channel in range(3)], 3)


def sharpening(x):
    """A firmware update has turned the sharpening up, and edges have halos."""
    x = x.astype("f")
    return x + 0.7 * (x - ndimage.gaussian_filter(x, (0, 1, 1, 0)))


def denoising(x):
    """A firmware update has turned the noise filter up. It wipes out faint texture, and keeps edges."""
    x = x.astype("f")
    return x - (x - ndimage.uniform_filter(x, (0, 3, 3, 0))).clip(-4, 4)


def faded_colours(x):
    """The sun has bleached the sensor's colour filters, and two fifths of the saturation are gone."""
    return 0.6 * x.astype("f") + 0.4 * (x @ np.float32([0.299, 0.587, 0.114]))[..., None]


def hot_pixels(x):
    """Forty pixels of an ageing sensor are stuck at white."""
    out = x.astype("f")
    rows, columns = np.random.default_rng(0).integers(x.shape[1:3], size=(40, 2)).T
    out[:, rows, columns] = 255
    return out


def hair(x):
    """A hair lies across the glass, out of focus, and takes up to a third of the light."""
    rows, columns = _grid(x)
    distance = rows - 0.3 * np.sin(2 * columns + 0.5)
    shadow = np.exp(-((distance / 0.025) ** 2)) * (np.abs(columns) < 0.7)
    return x * (1 - shadow / 3).astype("f")[..., None]


def light_leak(x):
    """The housing has cracked, and warm light falls on the left edge, in step with the daylight."""
    _, columns = _grid(x)
    leak = np.exp(-(columns + 1) / 0.2)[..., None] * [0.5, 0.35, 0.15]
    return x + leak.astype("f") * x.mean((1, 2, 3), np.float32, keepdims=True)


FAULTS = (
    colour_fringes,
    barrel,
    sharpening,
    denoising,
    faded_colours,
    hot_pixels,
    hair,
    light_leak,
)
