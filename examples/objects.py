"""Paste digits on photographs, blur only the digits, and let the explanation say so.

The digits come with scikit-learn, and the photographs with scikit-image. It writes attention.png.
"""

import numpy as np
from skimage import data
from sklearn.datasets import load_digits
from sklearn.utils import shuffle

from abn_drift import ABNDrift, shifts

rng = np.random.default_rng(0)
photos = [data.coffee()[::3, ::3], data.chelsea()[::3, ::3]]
digits, y = shuffle(*load_digits(return_X_y=True), random_state=0)
stickers = (215 - 11 * digits).astype(np.uint8).reshape(-1, 8, 8, 1).repeat(2, 1).repeat(2, 2)


def pasted(stickers, side=48):
    images = []
    for sticker in stickers:
        photo = photos[rng.integers(len(photos))]
        top, left = rng.integers(np.subtract(photo.shape[:2], side))
        images.append(photo[top : top + side, left : left + side].copy())
        top, left = rng.integers(side - 15, size=2)
        images[-1][top : top + 16, left : left + 16] = sticker
    return np.stack(images)


cd = ABNDrift(pasted(stickers[:1700]), y_ref=y[:1700])
explanation = cd.explain(pasted(shifts.apply(stickers[1700:], "blur", 1)))
print(explanation)
explanation.plot().savefig("attention.png", dpi=90)
