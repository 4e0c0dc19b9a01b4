"""Made-up feeds: a camera through its days, lots, a pan, and a clock to burn into them."""

import numpy as np
from PIL import Image, ImageDraw
from scipy import ndimage

from support import scenes

DAY = 12  # In frames.


def to_bytes(x):
    return np.rint(x).clip(0, 255).astype(np.uint8)


def view(size=32):
    """Return what the fixed camera sees, in full light and without noise."""
    rng = np.random.default_rng(0)
    coarse, fine = (
        ndimage.gaussian_filter(rng.normal(size=(size, size, 3)), (s, s, 1)) for s in (3, 0.7)
    )
    return 110 + 350 * coarse + 90 * fine


def days(count, seed, size=32, noise=1.5):
    """Return a fixed camera's frames. Each day has its own light, colour and clouds."""
    rng = np.random.default_rng(seed)
    sun = 0.6 + 0.4 * np.sin(np.linspace(0.3, 2.8, DAY))[:, None, None, None]
    frames = []
    for _ in range(count):
        weather = rng.uniform(0.8, 1.1) * rng.normal(1, 0.03, 3)
        clouds = ndimage.gaussian_filter(rng.normal(size=(DAY, size, size, 1)), (3, 5, 5, 0))
        frames.append(view(size) * sun * weather * (1 + 3 * clouds))
    x = np.concatenate(frames)
    return to_bytes(x + rng.normal(0, noise, x.shape)) if noise else x


def lots(count, length, seed):
    """Return separate parts, whose paint differs a little from lot to lot."""
    paint = np.random.default_rng(seed).normal(0, 6, (count, 1, 1, 3)).repeat(length, 0)
    return to_bytes(scenes(count * length, seed)[0] + paint)


def pan(frames, speed, seed):
    """Return a video that moves along a strip of scenes by `speed` pixels in each frame."""
    strip = np.hstack(scenes(int(frames * speed) // 16 + 2, seed)[0])
    video = np.stack([strip[:, s : s + 16] for s in (np.arange(frames) * speed).astype(int)])
    return to_bytes(video + np.random.default_rng(seed).normal(0, 2, video.shape))


def with_clock(frames, minutes):
    """Burn a date and a time into the top of each frame."""
    stamped = []
    for frame, minute in zip(frames, minutes):
        image = Image.fromarray(frame)
        text = f"{minute // 1440 + 17}. {minute // 60 % 24:02}:{minute % 60:02}"
        ImageDraw.Draw(image).text((2, 0), text, fill="white")
        stamped.append(np.asarray(image))
    return np.stack(stamped)


def blurred(x, sigma=1.2):
    return to_bytes(ndimage.gaussian_filter(x.astype("f"), (0, sigma, sigma, 0)))
