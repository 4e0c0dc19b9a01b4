"""The exact test on independent images gives the results that release 0.1.0 gave."""

import json

import numpy as np
import pytest
from support import FIXTURES, held, scenes
from support.detectors import untrained

from abn_drift import ABNDriftOnline, shifts

RECORDED = FIXTURES / "pinned.json"
# The images that the release fitted on, and those that it held out.
RELEASED = ["attention", "perception", "attention_map", "classes", "embedding", "layers"]
RELEASED += ["spectrum", "tone", "layout", "marks", "outliers"]


def results(signals):
    (x, y), new = scenes(500, 0), scenes(120, 1)[0]
    cd = untrained(x, y_ref=y, signals=signals)
    found = {"n_ref": cd.n_ref, "accuracy": cd.accuracy}
    for name, batch in [
        ("clean", new[:40]),
        ("faint", shifts.apply(new[:30], "blur", 0.36)),
        ("partly", shifts.apply(new[:50], "noise", share=0.2)),
        ("held", held(shifts.apply(new[:8], "brightness"), 10)),
    ]:
        data = cd.predict(batch)["data"]
        found[name] = [data["n_counted"], data["distance"], *np.log(data["family_p_vals"])]
    frames = np.concatenate([new[:60], shifts.apply(new[60:70], "blur")])
    stream = ABNDriftOnline.from_detector(cd, 1000).predict_many(frames)["data"]
    return found | {"stream": np.log(stream["test_stat"][4::5]).tolist()}


@pytest.mark.parametrize("name, signals", [("released", RELEASED), ("paper", "paper")])
def test_the_released_families_give_their_recorded_results(name, signals):
    recorded = json.loads(RECORDED.read_text())[name]
    for key, value in results(signals).items():
        # Another processor's rounding may move one image across a rank.
        slack = 0.3 if isinstance(value, list) else 0
        assert value == pytest.approx(recorded[key], rel=0.03, abs=slack), key
