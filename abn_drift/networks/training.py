"""The training loop, its schedule and its length, for every framework."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from tqdm.auto import tqdm

# The usual settings of SGD, the default optimizer, for a small ResNet.
MOMENTUM = 0.9
WEIGHT_DECAY = 5e-4
_SGD_RATE, _OTHER_RATE = 0.1, 1e-3  # The default peaks. Adaptive optimizers need far lower rates.
_MAX_EPOCHS = 30  # Where `epochs` is not given, so that a small set is not learnt by heart.
# The one-cycle schedule: the rate's share of its peak, at these shares of the steps.
_SCHEDULE = [0, 0.25, 1], [0.04, 1, 0]
_STEPS_PER_CHECK = 50  # Reading the loss waits for a GPU, so it is read seldom.

# From the indices of some examples to their inputs and their classes.
Fetch = Callable[[np.ndarray, np.random.Generator], tuple[np.ndarray, np.ndarray]]


@dataclass(frozen=True)
class Training:
    """How to train. `train_abn` documents the fields, but for `budget`.

    Without `epochs`, training takes at most `budget` steps.
    """

    epochs: int | None = None
    batch_size: int = 64
    learning_rate: float | None = None
    optimizer: Any = None
    seed: int = 0
    device: Any = None
    verbose: int = 1
    budget: int = 1000

    def __post_init__(self) -> None:
        if self.epochs is not None and (self.epochs < 1 or self.epochs != int(self.epochs)):
            raise ValueError(f"Expected epochs to be a whole number from 1, got {self.epochs!r}.")
        if self.learning_rate is not None and not self.learning_rate > 0:
            raise ValueError(f"Expected a learning_rate above 0, got {self.learning_rate!r}.")

    def run(self, trainer: Any, fetch: Fetch, n: int) -> None:
        """Let a backend's trainer take steps on `n` examples, under a one-cycle schedule."""
        steps_per_epoch = math.ceil(n / self.batch_size)
        if self.epochs is None:
            n_steps = min(self.budget, _MAX_EPOCHS * steps_per_epoch)
        else:
            n_steps = int(self.epochs) * steps_per_epoch
        default_peak = _SGD_RATE if self.optimizer is None else _OTHER_RATE
        peak = self.learning_rate or default_peak

        rng = np.random.default_rng(self.seed)
        with tqdm(range(n_steps), desc="Training", unit="step", disable=not self.verbose) as bar:
            for step in bar:
                if step % steps_per_epoch == 0:
                    batches = np.array_split(rng.permutation(n), steps_per_epoch)
                x, y = fetch(batches[step % steps_per_epoch], rng)
                rate = peak * np.interp((step + 0.5) / n_steps, *_SCHEDULE)
                loss = trainer.step(x, y, float(rate))
                if step % _STEPS_PER_CHECK == 0 or step == n_steps - 1:
                    if not math.isfinite(float(loss)):
                        raise ValueError(
                            f"Training diverged at a learning_rate of {peak}. Pass a lower one."
                        )
                    bar.set_postfix(loss=f"{float(loss):.3f}", refresh=False)
        trainer.finish()


def crop_and_flip(x: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Move each image by up to an eighth of its size, and mirror half of them."""
    n, height, width, _ = x.shape
    rows, columns = height // 8, width // 8
    padded = np.pad(x, ((0, 0), (rows, rows), (columns, columns), (0, 0)), mode="reflect")
    tops = rng.integers(0, 2 * rows + 1, n)
    lefts = rng.integers(0, 2 * columns + 1, n)
    directions = rng.choice([1, -1], n)
    crops = [
        image[top : top + height, left : left + width][:, ::direction]
        for image, top, left, direction in zip(padded, tops, lefts, directions)
    ]
    return np.stack(crops)
