"""A stand-in for an outdoor camera: one photograph under made-up sun and clouds, and then a dirty lens."""

from datetime import datetime, timedelta
from pathlib import Path

import numpy as np
from PIL import Image
from scipy import ndimage
from sklearn.datasets import load_sample_image

HOURS = range(7, 20)
CLOUDS = 11, 16  # The rows and columns of a grid of clouds. A frame is a whole multiple of that.


def scene_of(photograph, scale=8):
    rows, columns = CLOUDS
    resized = Image.fromarray(photograph).resize((scale * columns, scale * rows))
    return np.asarray(resized, np.float32)


SCENE = scene_of(load_sample_image("china.jpg"))


def daylight(rng, scene=SCENE):
    """Yield one day's frames. Each day has its own weather, and a sun that crosses the scene."""
    width = scene.shape[1]
    across = np.arange(width)[:, None] / width - 0.5
    overcast, tint = rng.uniform(0, 1), rng.normal(1, 0.015, 3)
    clouds = ndimage.gaussian_filter(rng.normal(size=(len(HOURS), *CLOUDS)), (1, 1.5, 2))
    for hour, cloud in zip(HOURS, clouds):
        height = np.sin((hour - 6) / 14 * np.pi)
        warmth = 1 + (1 - height) * (1 - overcast) * np.array([0.2, 0, -0.25])
        slant = 1 + 0.04 * (1 - overcast) * (hour - 13) * across
        shade = 1 + ndimage.zoom(cloud, width // CLOUDS[1], order=1)[..., None]
        dull = scene + 0.35 * overcast * (scene.mean(2, keepdims=True) - scene)
        yield dull * (0.5 + 0.45 * height - 0.15 * overcast) * warmth * tint * slant * shade


def smudged(frame):
    scale = frame.shape[1] / 128
    rows, columns = np.indices(frame.shape[:2])[..., None] / scale
    dirt = np.exp(-((((rows - 45) / 17) ** 2 + ((columns - 35) / 20) ** 2) ** 1.5))
    soft = ndimage.gaussian_filter(frame, (3 * scale, 3 * scale, 0))
    return frame + dirt * (0.7 * soft + 25 - frame)


def film(folder, days=20, faulty_from=17, fault=smudged, scene=SCENE, start=datetime(2025, 6, 1)):
    """Write hourly JPEGs that are named by their time, and return each day's paths."""
    rng = np.random.default_rng(0)
    paths = []
    Path(folder).mkdir(parents=True, exist_ok=True)
    for day in range(days):
        times = (start + timedelta(days=day, hours=hour) for hour in HOURS)
        paths.append([Path(folder).resolve() / f"{time:%Y-%m-%dT%H-%M}.jpg" for time in times])
        for path, frame in zip(paths[-1], daylight(rng, scene)):
            if day >= faulty_from:
                frame = fault(frame)
            frame = frame + rng.normal(0, 2, frame.shape)
            Image.fromarray(frame.clip(0, 255).astype(np.uint8)).save(path, quality=90)
    return paths
