"""Fits a detector to scikit-learn's digits on the first start, so that this folder runs as it is.

With a saved detector of your own, name `abn_drift.serving.ABNDriftRuntime` in model-settings.json.
"""

from pathlib import Path

from sklearn.datasets import load_digits
from sklearn.utils import shuffle

from abn_drift import ABNDrift, save_detector
from abn_drift.serving import ABNDriftRuntime


class DigitsRuntime(ABNDriftRuntime):
    async def load(self):
        folder = Path(__file__).parent / "detector"
        if not (folder / "config.toml").exists():
            digits = load_digits()
            x, y = shuffle(digits.images, digits.target, random_state=0, n_samples=1400)
            save_detector(ABNDrift(x, y_ref=y, epochs=5), folder)
        return await super().load()
