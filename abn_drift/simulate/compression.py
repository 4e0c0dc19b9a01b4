"""The traces that encoders leave. These functions take and give images as those of `forms` do."""

from __future__ import annotations

import numpy as np
from scipy import fft, ndimage

from ..images.channels import LUMA_WEIGHTS
from ..images.resize import resize
from .sampling import Rng

_MACROBLOCK = 16  # In pixels. Encoders pad a picture to whole blocks of this side.
_QUALITIES = np.arange(30, 100)  # Those that a camera may have saved at.
# A quality is the images' own if its error is under `_DIP` times the errors `_NEIGHBOURS` steps away.
_DIP = 0.7
_NEIGHBOURS = 3


def clip_levels(x: np.ndarray) -> np.ndarray:
    """Return a copy of some images, clipped to 0-255."""
    # NumPy 1 vectorises a comparison with a row of bounds, but neither `clip` nor one with a number.
    black = np.zeros(x.shape[-2:], x.dtype)
    clipped = np.maximum(x, black)
    return np.minimum(clipped, black + 255, out=clipped)


def jpeg(x: np.ndarray, quality: float, rng: Rng | None = None) -> np.ndarray:
    """Encode as JPEG and decode again, to bytes. Images that are not RGB go channel by channel."""
    from imagecodecs import jpeg8_decode, jpeg8_encode

    def round_trip(pixels: np.ndarray) -> np.ndarray:
        return jpeg8_decode(jpeg8_encode(np.ascontiguousarray(pixels), level=int(quality)))

    images = clip_levels(np.rint(x)).astype(np.uint8)
    for image in images:
        if x.shape[3] == 3:
            image[:] = round_trip(image)
        else:
            for plane in np.moveaxis(image, 2, 0):
                plane[:] = round_trip(plane)
    return images


def jpeg_quality_of(x: np.ndarray) -> int | None:
    """Return the JPEG quality that images were last saved at, or None if they show none.

    Saving again at the same quality changes far less than at the qualities around it (Farid 2009).
    """
    height, width = (side // _MACROBLOCK * _MACROBLOCK for side in x.shape[1:3])
    if not height or not width:
        return None
    x = x[:, :height, :width]
    errors = np.array([np.square(jpeg(x, quality) - x).mean() for quality in _QUALITIES]) + 0.01
    around = np.minimum(errors[: -2 * _NEIGHBOURS], errors[2 * _NEIGHBOURS :])
    dips = errors[_NEIGHBOURS:-_NEIGHBOURS] / around
    if dips.min() >= _DIP:
        return None
    deepest = dips.argmin() + _NEIGHBOURS
    near = slice(deepest - 1, deepest + 2)
    return int(_QUALITIES[near][errors[near].argmin()])


def video_codec(x: np.ndarray, quality: float, rng: Rng) -> np.ndarray:
    """Imitate a video codec, which predicts each block and codes the colours at half the size."""
    height, width, channels = x.shape[1:]
    padding = (0, 0), (0, -height % _MACROBLOCK), (0, -width % _MACROBLOCK), (0, 0)
    x = np.pad(x, padding, "edge")
    weights = LUMA_WEIGHTS if channels == 3 else np.full(channels, 1 / channels)
    luma = weights.astype(np.float32)[:, None]
    step = (
        1800 / quality
    )  # With this step of the quantiser, a quality means about what JPEG's does.

    grey = x @ luma
    colours = resize(x - grey, x.shape[1] // 2, x.shape[2] // 2)
    colours = _coded_blocks(colours, 4, 1.5 * step, rng)
    colours = (colours - colours @ luma).repeat(2, 1).repeat(2, 2)
    if rng.random() < 0.3:  # Some players smooth the colours, and most only repeat them.
        colours = ndimage.uniform_filter(colours, (0, 3, 3, 0))
    grey = _coded_blocks(grey, rng.choice([4, 8, 8]), step, rng)
    return (grey + colours)[:, :height, :width]


def _coded_blocks(x: np.ndarray, side: int, step: float, rng: Rng) -> np.ndarray:
    """Predict each block from a neighbour or the previous image, and quantise what is left."""
    in_blocks = len(x), x.shape[1] // side, side, x.shape[2] // side, side, -1
    blocks = x.reshape(in_blocks)
    from_above = np.roll(blocks, 1, 1)[:, :, -1:]
    from_left = np.roll(blocks, 1, 3)[:, :, :, :, -1:]
    moves = [(0, 0), *rng.integers(-6, 7, (2, 2))]
    from_previous = [np.roll(x, (1, *move), (0, 1, 2)).reshape(in_blocks) for move in moves]
    candidates = np.stack(np.broadcast_arrays(from_above, from_left, *from_previous))
    errors = np.abs(candidates - blocks).sum(3, keepdims=True).sum(5, keepdims=True)
    prediction = np.take_along_axis(candidates, errors.argmin(0, keepdims=True), 0)[0]

    residual = fft.dctn(blocks - prediction, axes=(2, 4), norm="ortho")
    residual = step * np.trunc(residual / step + 0.25 * np.sign(residual))
    decoded = (prediction + fft.idctn(residual, axes=(2, 4), norm="ortho")).reshape(x.shape)

    # The deblocking filter smooths the seams that are small enough to be the quantiser's.
    for lines in (decoded, decoded.swapaxes(1, 2)):
        before, after = lines[:, side - 1 : -1 : side], lines[:, side::side]
        jump = after - before
        correction = np.where(np.abs(jump) < step, 0.3 * jump, 0)
        before += correction
        after -= correction
    return decoded
