"""Write the frames of four made-up cameras up to yesterday, and a config by which to watch them."""

from datetime import date, datetime, time, timedelta
from pathlib import Path

import numpy as np
from skimage import data
from sklearn.datasets import load_sample_image
from stand_in import film, scene_of, smudged

CONFIG = """\
state = "state"

[feeds.park]
source = "park"

[feeds.launchpad]
source = "launchpad"

[feeds.garden]
source = "garden"
ignore = [[0, 0, 0.4, 0.1]]

[feeds.canteen]
source = "canteen"
"""


def knocked(frame):
    return np.pad(frame, ((0, 0), (24, 0), (0, 0)), "reflect")[:, : frame.shape[1]]


def camera(name, photograph, days, faulty_days=0, fault=None):
    start = datetime.combine(date.today(), time()) - timedelta(days)
    film(f"cameras/{name}", days, days - faulty_days, fault, scene_of(photograph, 24), start)


camera("park", load_sample_image("china.jpg"), 24, 3, smudged)
camera("launchpad", data.rocket(), 24, 2, knocked)
camera("garden", load_sample_image("flower.jpg"), 24)
camera("canteen", data.coffee(), 5)
Path("cameras/watch.toml").write_text(CONFIG)
print("Wrote cameras/watch.toml, and the frames beside it")
