"""Builds and trains the built-in ABN, and trains the attention branch of a user's model."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import asdict, replace
from typing import Any

import numpy as np

from ..images.inference import infer_spec
from ..images.labels import encode, has_classes, per_image
from ..images.reading import Batch
from ..images.resize import working_size
from ..images.spec import ImageSpec
from ..images.spool import Spool
from . import backends
from .architecture import Architecture, Branch, ResNet14, TrainingResNet14, Weights
from .augmentation import ORIENTATIONS, Augment, reoriented
from .training import Fetch, Training
from .user_model import UserModel

# Without labels, training only has to settle the batch norms and the first filters. Longer training
# finds no more drift (examples/benchmarks/unlabelled.py).
UNLABELLED_STEPS = 20
# More labels than this are names rather than classes, and would fill the memory.
MAX_CLASSES = 2000


def build_abn(
    shape: Sequence[int], classes: int, *, backend: str | None = None, seed: int = 0
) -> Any:
    """Return an untrained ResNet-14 ABN as published, the same for a seed on both backends.

    It maps pixels at face value, in its framework's usual layout, to attention logits, perception
    logits and the attention map.

    Parameters
    ----------
    shape : (height, width, channels)
        A side over 128 is shrunk to 128, in proportion, as the detector shrinks images.
    classes : int
    backend : "tensorflow" or "pytorch", optional
    seed : int, default 0

    Returns
    -------
    torch.nn.Module or keras.Model
    """
    if len(shape) != 3 or min(shape) < 1 or classes < 2:
        raise ValueError(
            f"Expected a shape (height, width, channels) and 2 classes or more, got {shape} and {classes}."
        )
    architecture = ResNet14(*working_size(shape[0], shape[1]), shape[2], classes)
    return backends.build(architecture, architecture.initial_weights(seed), backend)


def train_abn(
    x: Any,
    y: Any = None,
    *,
    backend: str | None = None,
    epochs: int | None = None,
    batch_size: int = 64,
    learning_rate: float | None = None,
    optimizer: Any = None,
    augment: Augment | None = None,
    seed: int = 0,
    device: Any = None,
    verbose: int = 1,
) -> Any:
    """Train a ResNet-14 ABN, to pass as `model=` with other images as the reference.

    With labels, its map is tied to the evidence for the class that it predicts.

    Parameters
    ----------
    x : images from any source that `ABNDrift` takes
    y : array of shape (n,), optional
        Labels of any type; output i stands for the i-th in sorted order. The default is the
        source's own labels. With none, the network learns to tell an image's orientation.
    backend : "tensorflow" or "pytorch", optional
    epochs : int, optional
        The default is 1,000 steps (20 with no labels) or 30 epochs, whichever is less.
    batch_size : int, default 64
    learning_rate : float, optional
        The peak of a one-cycle schedule: 0.1, or 0.001 with an `optimizer`.
    optimizer : an optimizer class of the backend, optional
        The default is SGD with Nesterov momentum 0.9 and weight decay 5e-4.
    augment : callable(images, rng), optional
        Changes each channels-last batch, as `crop_and_flip` does. The network learns to ignore what
        it changes, so there is none by default.
    seed : int, default 0
    device : str, optional
    verbose : int, default 1

    Returns
    -------
    torch.nn.Module or keras.Model
        Its inputs and outputs are those that `build_abn` describes.
    """
    name = backends.choose(backend)
    training = Training(epochs, batch_size, learning_rate, optimizer, seed, device, verbose)
    with Spool(seed) as spool:

        def take(batch: Batch, _: ImageSpec) -> None:
            spool.add({"pixels": batch.views["pixels"]}, batch.context["label"].tolist())

        infer_spec(x, ImageSpec(), take, batch_size, verbose)
        labels = spool.notes if y is None else per_image(y, spool.seen, "y")[spool.arrived]
        _, codes = encode(labels)
        return fit_abn(spool, np.arange(len(spool)), codes, name, training, augment)


def fit_abn(
    spool: Spool,
    indices: np.ndarray,
    codes: np.ndarray,
    backend: str,
    training: Training,
    augment: Augment | None = None,
) -> Any:
    """Train an ABN on the spooled images at `indices`, and return it as a model of the backend.

    `codes` has the class of every spooled image. Without labels, the network learns orientations.
    """
    labelled = has_classes(codes)
    if codes.max() >= MAX_CLASSES:
        raise ValueError(
            f"Expected at most {MAX_CLASSES:,} classes, got {codes.max() + 1:,}. Merge some, or leave "
            "the labels out."
        )

    def fetch(chosen: np.ndarray, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
        x = spool.take(indices[chosen], "pixels")
        if augment:
            x = augment(x, rng)
        if labelled:
            return x, codes[indices[chosen]]
        return reoriented(x, rng)

    height, width, channels = spool.take([0], "pixels").shape[1:]
    if labelled:
        architecture = ResNet14(height, width, channels, int(codes.max()) + 1, tied=True)
        in_training: ResNet14 = TrainingResNet14(**asdict(architecture))
    else:
        architecture = in_training = ResNet14(height, width, channels, ORIENTATIONS, tied=False)
        training = replace(training, max_steps=UNLABELLED_STEPS)
    weights = _trained(in_training, fetch, len(indices), backend, training)
    # A PyTorch model is handed over on the CPU. Keras's variables stay where they are made.
    device = training.device if backend == "tensorflow" else None
    return backends.load(backend).build(architecture, weights, device)


def fit_branch(network: UserModel, batches: Any, codes: np.ndarray, training: Training) -> None:
    """Train an attention branch on batches of the model's inputs, and attach it to the model.

    It learns the images' classes in `codes`, or without labels, the model's own predictions.
    """
    with Spool(training.seed) as features:
        for x in batches:
            response = network.raw_response(x)
            features.add({"features": response.features}, response.perception.argmax(1).tolist())
        predicted = np.array(features.notes)
        targets = codes[features.arrived] if has_classes(codes) else predicted
        # The commonest classes keep an output each, and the rest share one.
        commonest_first = np.argsort(-np.bincount(targets), kind="stable")
        targets = np.argsort(commonest_first)[targets].clip(max=Branch.MAX_CLASSES - 1)
        height, width, channels = response.features.shape[1:]
        branch = Branch(height, width, channels, max(int(targets.max()) + 1, 2))

        def fetch(chosen: np.ndarray, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
            return features.take(chosen, "features"), targets[chosen]

        network.attach(branch, _trained(branch, fetch, len(features), network.backend, training))


def _trained(
    architecture: Architecture, fetch: Fetch, n: int, backend: str, training: Training
) -> Weights:
    framework = backends.load(backend)
    weights = architecture.initial_weights(training.seed)
    model = framework.build(architecture, weights, training.device)
    training.run(framework.Trainer(model, training.optimizer, training.device), fetch, n)
    return framework.get_weights(model)
