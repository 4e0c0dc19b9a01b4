"""A made-up production line, for docs/tutorial-model.md: pictures of washers, and a model that sorts them.

It writes the folders reference/, held_out/, monday/, tuesday/ and wednesday/, and the model as sorter.pt2.
"""

from pathlib import Path

import numpy as np
import torch
from PIL import Image, ImageFilter
from scipy import ndimage
from torch import nn

SIDE = 48
CLASSES = ("good", "cracked")
CRACKED_SHARE = 0.2
rng = np.random.default_rng(0)


def washer(is_cracked, n_teeth=0):
    """Return the picture of a steel ring on a dark belt. Teeth make it a lock washer."""
    rows, columns = np.indices((SIDE, SIDE)) - rng.normal(SIDE / 2, 1.5, (2, 1, 1))
    radius, angle = np.hypot(rows, columns), np.arctan2(rows, columns) + rng.uniform(0, 2 * np.pi)
    outer = rng.normal(17, 0.5) + 2 * np.sin(n_teeth * angle)
    ring = (outer - radius).clip(0, 1) * (radius - 7).clip(0, 1)
    steel = rng.normal(170, 12) + 15 * np.cos(2 * angle)
    if is_cracked:
        from_crack = radius * np.abs(angle % (2 * np.pi) - np.pi)
        steel *= 1 - rng.uniform(0.3, 0.7) * np.exp(-((from_crack / 0.8) ** 2))
    belt = 45 + 25 * ndimage.gaussian_filter(rng.normal(size=ring.shape), 1.5)
    return Image.fromarray(np.uint8((belt + ring * (steel - belt)).clip(0, 255)))


def photographed(picture):
    """Add the sensor's noise."""
    pixels = np.asarray(picture) + rng.normal(0, 2, (SIDE, SIDE))
    return Image.fromarray(np.uint8(pixels.clip(0, 255)))


def write(folder, pictures, labels=None):
    """Save the pictures, in a subfolder for each class if they have labels."""
    for number, picture in enumerate(pictures):
        place = Path(folder) if labels is None else Path(folder, CLASSES[labels[number]])
        place.mkdir(parents=True, exist_ok=True)
        photographed(picture).save(place / f"{number:03}.png")


def usual_parts(count):
    labels = (rng.random(count) < CRACKED_SHARE).astype(int)
    return [washer(label) for label in labels], labels


def trained_sorter():
    pictures, labels = usual_parts(2000)
    x = torch.tensor(np.stack([photographed(each) for each in pictures]))[:, None] / 255
    torch.manual_seed(0)
    layers = []
    for n_in, n_out in (1, 8), (8, 16), (16, 32):
        layers += [nn.Conv2d(n_in, n_out, 3, 2, 1), nn.BatchNorm2d(n_out), nn.ReLU()]
    model = nn.Sequential(*layers, nn.AdaptiveMaxPool2d(1), nn.Flatten(), nn.Linear(32, 2))
    optimiser = torch.optim.Adam(model.parameters(), 0.003)
    for _ in range(800):
        batch = torch.randint(len(x), (64,))
        optimiser.zero_grad()
        nn.functional.cross_entropy(model(x[batch]), torch.tensor(labels)[batch]).backward()
        optimiser.step()
    return model.eval()


if __name__ == "__main__":
    any_batch = [{0: torch.export.Dim("batch")}]
    example = (torch.zeros(2, 1, SIDE, SIDE),)
    exported = torch.export.export(trained_sorter(), example, dynamic_shapes=any_batch)
    torch.export.save(exported, "sorter.pt2")
    write("reference", *usual_parts(1000))
    write("held_out", usual_parts(1000)[0])
    write("monday", usual_parts(100)[0])
    write("tuesday", [each.filter(ImageFilter.GaussianBlur(1)) for each in usual_parts(100)[0]])
    write("wednesday", [*usual_parts(85)[0], *(washer(False, n_teeth=12) for _ in range(15))])
    print("Wrote sorter.pt2, reference/, held_out/, monday/, tuesday/ and wednesday/.")
