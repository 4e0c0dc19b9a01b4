"""Images whose object is known: digits among clutter, and objects pasted on backgrounds."""

import io
import tarfile
from typing import NamedTuple

import numpy as np
from cameras import archive
from PIL import Image

# The sides, in pixels, of an image, of a digit, of a sign or a product, and of a piece of clutter.
SIDE = 40
OBJECT = 14
_THING = 18
_PIECE = 5
_PIECES = 6  # The pieces of clutter in each image.


class Scenes(NamedTuple):
    """Images in layers, each of which can be changed alone. `corners` holds each object's top and left."""

    objects: np.ndarray
    alpha: np.ndarray
    backgrounds: np.ndarray
    corners: np.ndarray
    labels: np.ndarray

    def images(self):
        x = self.backgrounds.astype("f")
        for image, thing, alpha, (top, left) in zip(x, self.objects, self.alpha, self.corners):
            under = image[top : top + len(thing), left : left + len(thing)]
            under += alpha / 255 * (thing - under)
        return np.rint(x).astype(np.uint8)

    def holds(self, maps):
        """Whether each map's peak lies within its object's box."""
        peaks = np.column_stack(
            np.unravel_index(maps.reshape(len(maps), -1).argmax(1), maps.shape[1:])
        )
        offsets = (peaks + 0.5) * self.backgrounds.shape[1] / maps.shape[1] - self.corners
        return ((offsets >= 0) & (offsets <= self.objects.shape[1])).all(1)


def resized(x, side):
    way = Image.Resampling.BILINEAR
    out = [np.asarray(Image.fromarray(image.squeeze()).resize((side, side), way)) for image in x]
    return np.reshape(out, (len(x), side, side, -1))


def _scenes(objects, alpha, backgrounds, labels, rng):
    corners = rng.integers(backgrounds.shape[1] - objects.shape[1] + 1, size=(len(objects), 2))
    return Scenes(objects, alpha, backgrounds, corners, labels)


def cluttered(x, y, seed):
    """Each digit among pieces of others."""
    rng = np.random.default_rng(seed)
    digits = resized(x, OBJECT)
    backgrounds = np.zeros((len(x), SIDE, SIDE, 1), np.uint8)
    for image in backgrounds:
        for _ in range(_PIECES):
            row, column = rng.integers(3, OBJECT - 7, 2)
            top, left = rng.integers(SIDE - _PIECE, size=2)
            piece = digits[rng.integers(len(x)), row : row + _PIECE, column : column + _PIECE]
            under = image[top : top + _PIECE, left : left + _PIECE]
            np.maximum(under, piece, out=under)
    return _scenes(np.full_like(digits, 255), digits, backgrounds, y, rng)


def on_labels(x, y, photos, seed):
    """Dark digits on pale labels, each on a photo."""
    rng = np.random.default_rng(seed)
    paper = rng.uniform(170, 215, (len(x), 1, 1, 1)) + rng.normal(0, 8, (len(x), 1, 1, 3))
    labels = (paper * (1 - 0.8 * resized(x, OBJECT + 2) / 255)).astype(np.uint8)
    return _scenes(labels, np.full_like(labels, 255), resized(photos, SIDE), y, rng)


def _pictures_and_folders(path, part):
    """The archive's pictures whose paths have this part, and the folder that each lies in."""
    with tarfile.open(path) as tar:
        files = {m.name: tar.extractfile(m).read() for m in tar if m.isfile() and part in m.name}
    names = sorted(files)
    images = [np.asarray(Image.open(io.BytesIO(files[name])).convert("RGB")) for name in names]
    return resized(images, _THING), np.array([name.split("/")[-2] for name in names])


def _on_crops(objects, alpha, photos, labels, rng):
    photos = [photo for photo in photos if min(photo.shape[:2]) > 2 * SIDE]
    crops = []
    for photo in (photos[i] for i in rng.integers(len(photos), size=len(objects))):
        top, left = rng.integers(np.subtract(photo.shape[:2], 2 * SIDE))
        crops.append(photo[top : top + 2 * SIDE, left : left + 2 * SIDE])
    return _scenes(objects, alpha, resized(crops, SIDE), labels, rng)


def signs_on_streets(data, n, seed):
    """Road signs, cut round, on random crops of dash-cam frames."""
    rng = np.random.default_rng(seed)
    signs, labels = _pictures_and_folders(data / "signs.tar.gz", ".png")
    picks = rng.permutation(len(signs))[:n]
    radius = np.hypot(*np.indices((_THING, _THING)) - (_THING - 1) / 2)
    alpha = np.broadcast_to(255 * (_THING / 2 - radius).clip(0, 1)[..., None], signs[picks].shape)
    streets = archive(data / "drives.tar.gz").values()
    return _on_crops(signs[picks], alpha, streets, labels[picks], rng)


def goods_on_photos(data, n, seed):
    """A shop's pictures of goods on random crops of photos. The two halves share no goods."""
    rng = np.random.default_rng(seed)
    goods, labels = _pictures_and_folders(data / "office.tar.gz", "/amazon/")
    halves = np.array_split(rng.permutation(len(goods)), 2)
    picks = np.concatenate([rng.choice(half, n // 2) for half in halves])
    photos = archive(data / "objects.tar.gz").values()
    return _on_crops(goods[picks], np.full_like(goods[picks], 255), photos, labels[picks], rng)
