"""A stand-in for an outdoor camera: one photograph under made-up sun and clouds, and then a dirty lens."""

from datetime import datetime, timedelta
from pathlib import Path

import numpy as np
from PIL import Image
from scipy import ndimage
from sklearn.datasets import load_sample_image

HOURS = range(7, 20)
SCENE = np.asarray(Image.fromarray(load_sample_image("china.jpg")).resize((128, 88)), "f")
ROWS, COLUMNS = np.indices(SCENE.shape[:2])[..., None]


def daylight(rng):
    """One day's frames. It has its own weather, and its sun rises warm and crosses the scene."""
    overcast, tint = rng.uniform(0, 1), rng.normal(1, 0.015, 3)
    clouds = ndimage.gaussian_filter(rng.normal(size=(len(HOURS), 11, 16)), (1, 1.5, 2))
    for hour, cloud in zip(HOURS, clouds):
        height = np.sin((hour - 6) / 14 * np.pi)
        warmth = 1 + (1 - height) * (1 - overcast) * np.array([0.2, 0, -0.25])
        slant = 1 + 0.04 * (1 - overcast) * (hour - 13) * (COLUMNS / 128 - 0.5)
        shade = 1 + ndimage.zoom(cloud, 8, order=1)[..., None]
        dull = SCENE + 0.35 * overcast * (SCENE.mean(2, keepdims=True) - SCENE)
        yield dull * (0.5 + 0.45 * height - 0.15 * overcast) * warmth * tint * slant * shade


def smudged(frame):
    dirt = np.exp(-((((ROWS - 45) / 17) ** 2 + ((COLUMNS - 35) / 20) ** 2) ** 1.5))
    return frame + dirt * (0.7 * ndimage.gaussian_filter(frame, (3, 3, 0)) + 25 - frame)


def film(folder, days=20, dirty_from=17):
    """Write hourly JPEGs that are named by their time, and return each day's paths."""
    rng, paths = np.random.default_rng(0), []
    Path(folder).mkdir(exist_ok=True)
    for day in range(days):
        times = (datetime(2025, 6, 1, hour) + timedelta(day) for hour in HOURS)
        paths.append([Path(folder).resolve() / f"{time:%Y-%m-%dT%H-%M}.jpg" for time in times])
        for path, frame in zip(paths[-1], daylight(rng)):
            frame = (smudged(frame) if day >= dirty_from else frame) + rng.normal(0, 2, frame.shape)
            Image.fromarray(frame.clip(0, 255).astype(np.uint8)).save(path, quality=90)
    return paths
