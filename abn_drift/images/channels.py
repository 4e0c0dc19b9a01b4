"""Conversions of one decoded image between grey, colour and transparency."""

from __future__ import annotations

import numpy as np
from PIL import Image

from .form import Form, as_type

# The weights of red, green and blue in the luminance, by ITU-R BT.601. Pillow uses them too.
LUMA_WEIGHTS = np.array([0.299, 0.587, 0.114])


def convert_channels(pixels: np.ndarray, has_alpha: bool, form: Form) -> np.ndarray:
    """Convert an image among grey, RGB and RGBA, to the channels of `form`.

    Where `form` has no alpha, transparent parts are laid on its backdrop. Bands that are neither
    grey nor RGB cannot be converted, so the caller must check the channels of the result.

    Parameters
    ----------
    pixels : ndarray of shape (height, width, n_bands)
    has_alpha : bool
        Whether the last band is alpha.
    form : Form

    Returns
    -------
    ndarray of shape (height, width, n_channels), with the dtype of `pixels`
    """
    if pixels.shape[2] == form.channels:
        return pixels
    colour = pixels[..., :-1] if has_alpha else pixels
    if colour.shape[2] == 1 and form.channels in (3, 4):
        colour = colour.repeat(3, 2)
    is_rgb = colour.shape[2] == 3
    white = full_scale(pixels)

    if is_rgb and form.channels == 4:
        alpha = pixels[..., -1:] if has_alpha else np.full_like(colour[..., :1], white)
        return np.dstack([colour, alpha])
    if has_alpha and pixels[..., -1].min() < white:
        opacity = opacity_of(pixels)
        colour = as_type(colour * opacity + form.backdrop * white * (1 - opacity), pixels.dtype)
    if is_rgb and form.channels == 1:
        return _as_grey(colour)
    return colour


def full_scale(pixels: np.ndarray) -> float:
    """Return the value of white and of opaque: 1 for floats, and else the dtype's largest."""
    return 1.0 if pixels.dtype.kind == "f" else np.iinfo(pixels.dtype).max


def opacity_of(pixels: np.ndarray) -> np.ndarray:
    """Return an image's last band as a fraction in 0-1, with shape (height, width, 1)."""
    return (pixels[..., -1:] / np.float32(full_scale(pixels))).clip(0, 1)


def _as_grey(rgb: np.ndarray) -> np.ndarray:
    if rgb.dtype == np.uint8:  # Pillow rounds as users' own pipelines do.
        return np.asarray(Image.fromarray(rgb).convert("L"))[..., None]
    return as_type(rgb @ LUMA_WEIGHTS[:, None], rgb.dtype)
