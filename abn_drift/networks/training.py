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
# The default peaks of the learning rate. Other optimizers are mostly adaptive, and need far lower rates.
_SGD_RATE = 0.1
_OTHER_RATE = 1e-3
_MAX_EPOCHS = 30  # Where `epochs` is not given, so that a small set is not learnt by heart.
# The one-cycle schedule rises from a 25th of its peak over the first quarter of the steps, then falls to 0.
_SHARES_OF_STEPS = (0, 0.25, 1)
_SHARES_OF_PEAK = (0.04, 1, 0)
_STEPS_PER_CHECK = 50  # Reading the loss waits for a GPU, so it is read seldom.

# Takes the indices of some examples, and returns their inputs and their classes.
Fetch = Callable[[np.ndarray, np.random.Generator], tuple[np.ndarray, np.ndarray]]


@dataclass(frozen=True)
class Training:
    """The settings of a training run, most of which `train_abn` documents.

    Without `epochs`, training takes at most `max_steps` steps.
    """

    epochs: int | None = None
    batch_size: int = 64
    learning_rate: float | None = None
    optimizer: Any = None
    seed: int = 0
    device: Any = None
    verbose: int = 1
    max_steps: int = 1000

    def __post_init__(self) -> None:
        if self.epochs is not None and (self.epochs < 1 or self.epochs != int(self.epochs)):
            raise ValueError(f"Expected epochs to be a whole number from 1, got {self.epochs!r}.")
        if self.learning_rate is not None and not self.learning_rate > 0:
            raise ValueError(f"Expected a learning_rate above 0, got {self.learning_rate!r}.")

    def run(self, trainer: Any, fetch: Fetch, n: int) -> None:
        """Let a backend's trainer take steps on `n` examples, under a one-cycle schedule."""
        steps_per_epoch = math.ceil(n / self.batch_size)
        if self.epochs is None:
            n_steps = min(self.max_steps, _MAX_EPOCHS * steps_per_epoch)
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
                rate = peak * np.interp((step + 0.5) / n_steps, _SHARES_OF_STEPS, _SHARES_OF_PEAK)
                loss = trainer.step(x, y, float(rate))
                if step % _STEPS_PER_CHECK == 0 or step == n_steps - 1:
                    if not math.isfinite(float(loss)):
                        raise ValueError(
                            f"Training diverged at a learning_rate of {peak}. Pass a lower one."
                        )
                    bar.set_postfix(loss=f"{float(loss):.3f}", refresh=False)
        trainer.finish()
