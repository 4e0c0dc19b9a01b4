"""The training loop, its schedule and its length, for every framework."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from tqdm.auto import tqdm

MOMENTUM = 0.9
WEIGHT_DECAY = 5e-4
MAX_EPOCHS = 30
WARM_UP = 0.25

Fetch = Callable[[np.ndarray, np.random.Generator], tuple[np.ndarray, np.ndarray]]


@dataclass(frozen=True)
class Training:
    """How to train. `train_abn` documents the fields."""

    epochs: int | None = None
    batch_size: int = 64
    learning_rate: float | None = None
    optimizer: Any = None
    seed: int = 0
    device: Any = None
    verbose: int = 1
    budget: int = 1000  # The most steps, where `epochs` is not given.

    def __post_init__(self) -> None:
        if self.epochs is not None and (self.epochs < 1 or self.epochs != int(self.epochs)):
            raise ValueError(f"Expected epochs to be a whole number from 1, got {self.epochs!r}.")
        if self.learning_rate is not None and not self.learning_rate > 0:
            raise ValueError(f"Expected a learning_rate above 0, got {self.learning_rate!r}.")

    def run(self, trainer: Any, fetch: Fetch, n: int) -> None:
        """Train on `n` examples under a one-cycle schedule. `fetch` gives them by index."""
        per_epoch = math.ceil(n / self.batch_size)
        steps = int(self.epochs or 0) * per_epoch or min(self.budget, MAX_EPOCHS * per_epoch)
        peak = self.learning_rate or (0.1 if self.optimizer is None else 1e-3)
        rng = np.random.default_rng(self.seed)
        with tqdm(range(steps), desc="Training", unit="step", disable=not self.verbose) as bar:
            for step in bar:
                if step % per_epoch == 0:
                    batches = np.array_split(rng.permutation(n), per_epoch)
                rate = peak * np.interp((step + 0.5) / steps, [0, WARM_UP, 1], [0.04, 1, 0])
                loss = trainer.step(*fetch(batches[step % per_epoch], rng), float(rate))
                # Reading the loss waits for a GPU, so it is read seldom.
                if step % 50 == 0 or step == steps - 1:
                    if not math.isfinite(float(loss)):
                        raise ValueError(
                            f"Training diverged at a learning_rate of {peak}. Pass a lower one."
                        )
                    bar.set_postfix(loss=f"{float(loss):.3f}", refresh=False)
        trainer.finish()


def crop_and_flip(x: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Move each image by up to an eighth of its size, and mirror half of them."""
    n, height, width, _ = x.shape
    dy, dx = height // 8, width // 8
    padded = np.pad(x, ((0, 0), (dy, dy), (dx, dx), (0, 0)), mode="reflect")
    tops, lefts = rng.integers(0, 2 * dy + 1, n), rng.integers(0, 2 * dx + 1, n)
    moves = zip(padded, tops, lefts, rng.choice([1, -1], n))
    return np.stack([image[t : t + height, k : k + width][:, ::way] for image, t, k, way in moves])
