"""Real parts and photos, and the sets of normal and new images that are made of them."""

import io
import tarfile
from functools import cache
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
from PIL import Image

ARCHIVES = {"smears": "smears.tar.gz", "office": "office.tar.gz"}
UNSEEN_CLASSES = ("bike", "mug")
# The detector was designed on one half of the new images, and is reported on the other.
HALVES = {"design": slice(0, None, 2), "report": slice(1, None, 2)}
MAX_NORMAL, MAX_NEW = 930, 150  # They bound the time that a large model takes.


class Case(NamedTuple):
    """The images of one set, and the parts that are normal and new, each as the indices of its images."""

    images: list
    normal: list
    new: list


@cache
def load(name, data):
    """Return a set's PIL images in their real order, and a table of their domains, classes and any lots."""
    with tarfile.open(Path(data) / ARCHIVES.get(name, "inspection.tar.gz")) as tar:
        files = {
            member.name.removeprefix(f"{name}/"): tar.extractfile(member).read()
            for member in tar
            if member.isfile() and member.name.startswith(f"{name}/")
        }
    if "index.csv" in files:
        index = pd.read_csv(io.BytesIO(files["index.csv"]), dtype=str)
    else:
        rows = [(file, *file.split("/")[:2]) for file in sorted(files)]
        index = pd.DataFrame(rows, columns=["file", "domain", "class"])
    pictures = [Image.open(io.BytesIO(files[file])) for file in index["file"]]
    if name == "tiles":  # They come in all shapes, and each reference would choose another.
        pictures = [picture.resize((128, 128)) for picture in pictures]
    mode = "L" if all(picture.mode in ("L", "1") for picture in pictures) else "RGB"
    return [picture.convert(mode) for picture in pictures], index


def case(title, data, half):
    """Return the case that a title such as "solar" or "poly" stands for, with one of the `HALVES`."""
    images, index = load("solar" if title == "poly" else title, data)
    domain, kind = index["domain"], index["class"]
    is_good = kind == "good"
    if title == "poly":
        normal, new = is_good & (domain == "mono"), is_good & (domain == "poly")
    elif title == "ballscrew":  # The last domain has another light and crop too.
        is_early = domain != "3_worn_brighter"
        normal, new = is_early & is_good, is_early & ~is_good
    elif title == "office":
        is_unseen = kind.isin(UNSEEN_CLASSES)
        normal, new = (domain == "caltech") & ~is_unseen, (domain == "caltech") & is_unseen
    elif title == "smears":
        normal, new = kind != "platelet", kind == "platelet"
    else:
        normal, new = is_good, ~is_good

    # One tile is shown at several exposures, so those stay together.
    unit = index["lot"] if title == "tiles" else index["file"]
    rng = np.random.default_rng(0)

    def some_units(is_chosen, chosen, most):
        units = [each.to_numpy() for each in index[is_chosen].groupby(unit).groups.values()][chosen]
        shuffled = [units[i] for i in rng.permutation(len(units))]
        images_so_far = np.cumsum([len(each) for each in shuffled])
        return shuffled[: np.searchsorted(images_so_far, most, "right")]

    return Case(
        images, some_units(normal, slice(None), MAX_NORMAL), some_units(new, HALVES[half], MAX_NEW)
    )
