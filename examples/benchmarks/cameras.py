"""Real feeds in their real order, and the faults that are put on their frames."""

import io
import math
import tarfile
from datetime import datetime
from pathlib import Path
from typing import NamedTuple

import numpy as np
from PIL import Image
from scipy import ndimage

CLIPS = ("bottle-detection", "one-by-one-person-detection", "dashcam-highway")
NAMES = ("bay", "lake", "signs", "drives", *CLIPS)
FIXED = ("bay", "lake")
LAKE_STORMS = ("12-22", "12-23", "12-24", "12-28", "01-01")
STRETCH = {"drives": 20, **dict.fromkeys(CLIPS, 25)}
REAL_FAULTS = {
    "nudged by 3 px": ("2016-12-22", "2017-01-14"),
    "fogged glass": ("2017-03-31", "2017-04-30"),
    "over-exposed": ("2017-05-25", "2017-05-30"),
}
WIDTH = 256  # The width for which the faults' lengths are given.


class Feed(NamedTuple):
    """`period` numbers each frame's day, sign or stretch, in order."""

    frames: np.ndarray
    period: np.ndarray
    hour: np.ndarray | None = None

    def take(self, rows):
        return Feed(*(None if column is None else column[rows] for column in self))


def archive(path, within=""):
    """Return the pixels of each picture whose path holds `within`, by base name and in that order."""
    with tarfile.open(path) as tar:
        files = {
            Path(member.name).stem: tar.extractfile(member).read()
            for member in tar
            if member.name.endswith((".jpg", ".png")) and within in member.name
        }
    return {
        name: np.asarray(Image.open(io.BytesIO(files[name])).convert("RGB"))
        for name in sorted(files)
    }


def _clip(path):
    import cv2  # It comes with alibi-detect.

    video = cv2.VideoCapture(str(path))
    frames = []
    while (frame := video.read()[1]) is not None:
        size = WIDTH, round(WIDTH * frame.shape[0] / frame.shape[1])
        frames.append(cv2.resize(frame, size, interpolation=cv2.INTER_AREA)[..., ::-1])
    return np.stack(frames)


def load(name, data):
    """Return a feed's healthy frames."""
    if name in CLIPS:
        frames = _clip(Path(data) / "videos" / f"{name}.mp4")
        return Feed(frames, np.arange(len(frames)) // STRETCH[name])
    healthy = {
        "bay": lambda file: file < "2016-12-17",
        "lake": lambda file: file[5:10] not in LAKE_STORMS,
        "signs": lambda file: True,
        "drives": lambda file: not file.startswith("0001TP"),
    }[name]
    pictures = {k: v for k, v in archive(Path(data) / f"{name}.tar.gz").items() if healthy(k)}
    frames = np.stack(list(pictures.values()))
    if name == "drives":
        return Feed(frames, np.arange(len(frames)) // STRETCH[name])
    prefix = 5 if name == "signs" else 10  # A name begins with the sign's number, or with the date.
    _, period = np.unique([file[:prefix] for file in pictures], return_inverse=True)
    if name == "signs":
        return Feed(frames, period)
    times = [datetime.strptime(file, "%Y-%m-%dT%H-%M-%S") for file in pictures]
    return Feed(frames, period, np.array([t.hour + t.minute / 60 for t in times]))


def real_faults(data):
    """Yield each real fault of `bay`, and its frames day by day. A model labelled them from the pictures."""
    pictures = archive(Path(data) / "bay.tar.gz")
    for title, (first, last) in REAL_FAULTS.items():
        days = sorted({file[:10] for file in pictures if first <= file[:10] <= last})
        yield title, [np.stack([v for k, v in pictures.items() if k[:10] == day]) for day in days]


def saved(x):
    """Compress frames as JPEG, which is what a camera does last to every frame, clean or not."""
    return np.stack([_jpeg(frame) for frame in x])


def _jpeg(frame):
    buffer = io.BytesIO()
    Image.fromarray(np.rint(frame).clip(0, 255).astype(np.uint8)).save(buffer, "JPEG", quality=90)
    return np.asarray(Image.open(buffer))


def _blurred(x, sigma):
    sigma = max(sigma * x.shape[2] / WIDTH, 0.8)
    return ndimage.gaussian_filter(x.astype("f"), (0, sigma, sigma, 0))


def defocus(x):
    return _blurred(x, 1.2)


def noise(x):
    return x + 5 * np.random.default_rng(0).standard_normal(x.shape, np.float32)


def moved(x):
    return x[:, :, (np.arange(x.shape[2]) - round(4 * x.shape[2] / WIDTH)).clip(0)]


def smudge(x):
    """Put a blob where there is most detail. Its half-strength outline holds 5% of the frame."""
    height, width = x.shape[1:3]
    radius = np.sqrt(0.05 * height * width / np.pi)
    sample = x[:: math.ceil(len(x) / 50)].mean(3)
    detail = np.abs(sample - ndimage.uniform_filter(sample, (0, 3, 3))).mean(0)
    detail = ndimage.uniform_filter(detail, round(2 * radius), mode="constant")
    row, column = np.unravel_index(detail.argmax(), detail.shape)
    distance = np.hypot(*np.ogrid[-row : height - row, -column : width - column])
    mask = np.exp(-np.log(2) * (distance / radius) ** 2)[..., None].astype("f")
    return (1 - mask) * x + mask * 0.8 * _blurred(x, 3)


def haze(x):
    return np.float32(0.7) * x + np.float32(0.3) * x.mean((1, 2), np.float32, keepdims=True)


def exposure(x):
    return np.float32(1.4) * x


FAULTS = (defocus, noise, moved, smudge, haze, exposure)
