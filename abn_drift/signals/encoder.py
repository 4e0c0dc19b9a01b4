"""Computes the signals of images, in one pass through the network."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from ..images.labels import UNKNOWN, per_image
from ..images.pictures import Views
from ..images.reading import read
from ..images.spec import ImageSpec
from ..networks.heads import CLASSIFICATION
from ..networks.named_outputs import NamedOutputs, stacked
from ..networks.network import BuiltIn, Network
from ..networks.outputs import Response
from ..overrides import one_blas_thread
from ..table import Columns, Table
from ..validation import require
from .classes import class_index
from .families import ATTENTION_MAP
from .family import Family
from .identity import identify
from .inputs import Inputs
from .memory import Memory
from .patches import describe
from .table import Signals
from .tasks import summarise

Pictures = dict[int, np.ndarray]  # Images at the working size, by their index in a batch.

# Pixels are measured in chunks of so many values, whose intermediate arrays fit a core's own cache.
_CHUNK_VALUES = 100_000


class Observation(NamedTuple):
    """The signals of some images, a few of the images themselves, and the mean of them all.

    There are no pictures and no mean if only signals were given.
    """

    signals: Signals
    pictures: Pictures
    mean: np.ndarray | None


class _TopImages:
    """Holds the `count` images of highest priority so far, as `pictures`. Of equals, the earlier stays."""

    def __init__(self, count: int) -> None:
        self._count = count
        self._priorities: np.ndarray | None = None  # One row for each of the `pictures`.
        self.pictures: Pictures = {}

    def add(self, indices: np.ndarray, images: np.ndarray, priorities: np.ndarray) -> None:
        """Offer the next n images, with priorities of shape (n,) or (n, n_rankings)."""
        candidates = [*self.pictures.items(), *zip(indices.tolist(), images)]
        priorities = priorities.reshape(len(images), -1)
        if self._priorities is not None:
            priorities = np.concatenate([self._priorities, priorities])
        rows = np.unique(np.argsort(-priorities, axis=0, kind="stable")[: self._count])
        self._priorities = priorities[rows]
        self.pictures = dict(candidates[row] for row in rows)
        for index in self.pictures.keys() & indices.tolist():
            # A view would keep its whole batch in memory.
            self.pictures[index] = self.pictures[index].copy()


@dataclass(frozen=True)
class Encoder:
    """Computes the raw signals of images. It never changes, and knows none of a reference's rows.

    Attributes
    ----------
    spec : ImageSpec
        How images are read and brought to the network.
    network : Network
    families : sequence of Family
        Those that it computes, in the versions that it was fitted with.
    identity : str
        A checksum that marks its signals, so that another encoder's are refused.
    kept : ndarray, optional
        The indices of the model's classes that are tested, where it has too many to test all.
    classes : sequence of str
        The names of the model's outputs. Empty if they mean nothing to the user.
    labels : dict
        The index of a class, by the text of the user's label for it.
    memory : Memory, optional
        The patches that novelty is measured against. There is none where that is not tested.
    """

    spec: ImageSpec
    network: Network
    families: Sequence[Family]
    identity: str
    kept: np.ndarray | None = None
    classes: Sequence[str] = ()
    labels: dict[str, int] = field(default_factory=dict)
    memory: Memory | None = None

    @property
    def task(self) -> str:
        """The model's task, such as "classification"."""
        return self.network.head.task

    @property
    def classifies(self) -> bool:
        """Whether its "predicted" classes are ones that the user knows."""
        return self.task == CLASSIFICATION and bool(self.classes)

    @property
    def attends(self) -> bool:
        """Whether its map shows where a model looks. The built-in network's needs real classes for that."""
        if isinstance(self.network, BuiltIn):
            return self.network.architecture.tied and bool(self.classes)
        return ATTENTION_MAP in self.families

    @property
    def has_real_answers(self) -> bool:
        """Whether its outputs mean something to the user. The built-in network's do if it learnt labels."""
        is_unlabelled = isinstance(self.network, BuiltIn) and not self.network.architecture.tied
        return bool(self.classes) and not is_unlabelled

    @property
    def tested_classes(self) -> list[str]:
        """The names of the classes that are tested, in the order of their columns."""
        return list(self.classes) if self.kept is None else [self.classes[i] for i in self.kept]

    @property
    def class_indices(self) -> dict[str, int]:
        """The class that each name, each label of the reference and each index stands for, by its text.

        It is empty if the network is no classifier.
        """
        if not self.classifies:
            return {}
        by_name = {name: i for i, name in enumerate(self.classes)} | self.labels
        # A number is an index, unless the reference's own numbers were not.
        if any(int(text) != i for text, i in by_name.items() if text.isdecimal()):
            return by_name
        return {str(i): i for i in range(len(self.classes))} | by_name

    def labelled(self, signals: Signals, y_ref: Any) -> Signals:
        """Return the signals with the labels that a user states. Each is one of its classes, or None."""
        indices = self.class_indices
        if not indices:
            raise ValueError(
                "y_ref= would have no effect, because the network predicts no classes. Leave it out."
            )
        labels = per_image(y_ref, len(signals), "y_ref")
        codes = np.array([class_index(indices, label) for label in labels])
        for label in labels[codes == UNKNOWN]:
            require(
                label is None, f"y_ref to hold None, or classes such as {list(indices)[-3:]}", label
            )
        return signals.with_columns({"label": codes})

    def run(self, views: Views) -> Inputs:
        """Run the network on a batch, and return all that its families are computed from."""
        return Inputs(views, self.spec, self.network(self.spec.network_input(views)))

    def measure_network(self, inputs: Inputs) -> Columns:
        """Return the columns that depend on the network, given what `run` returned."""
        of_network = [family for family in self.families if family.source == "network"]
        columns = summarise(self.network.head, inputs.response, self.kept)
        columns |= _compute(of_network, inputs)
        if self.memory is not None:
            columns |= self.memory.compare(describe(inputs))
        return columns

    def measure(self, inputs: Inputs) -> Columns:
        """Return the columns of all its families, given what `run` returned."""
        of_pixels = measure_pixels(inputs.views, self.spec, self.families)
        return {**self.measure_network(inputs), **of_pixels}

    def codes(self, labels: Iterable[Any]) -> np.ndarray:
        """Return the index of each label's class, or `UNKNOWN`."""
        return np.array([self.labels.get(str(label), UNKNOWN) for label in labels])

    def encode(self, inputs: Inputs, context: Table) -> Signals:
        """Return a batch's signals, with each image's identity, name, time, group and label."""
        columns = {**self.measure(inputs), **identify(inputs.views), **context.columns}
        return Signals({**columns, "label": self.codes(context["label"])}, self.identity)

    def batches(
        self, x: Any, batch_size: int, verbose: int = 0
    ) -> Iterator[tuple[Signals, np.ndarray]]:
        """Read a source, and yield each batch's signals and its images at the working size."""
        for batch in read(x, self.spec, batch_size, verbose):
            yield self.encode(self.run(batch.views), batch.context), batch.views["pixels"]

    def observe(self, x: Any, batch_size: int, verbose: int = 0) -> Signals:
        """Return the signals of images from any source. This encoder's own signals pass through."""
        if not isinstance(x, Signals):
            return Signals.concatenate(part for part, _ in self.batches(x, batch_size, verbose))
        if not len(x):
            raise ValueError("Expected the signals of at least one image, got none.")
        if x.encoder not in (None, self.identity):
            raise ValueError(
                "Expected signals from this detector, got another's. Pass the images, or the result "
                "of this detector's signals()."
            )
        return x

    def observe_keeping(
        self,
        x: Any,
        batch_size: int,
        verbose: int,
        count: int,
        priority: Callable[[Signals], np.ndarray] | None,
    ) -> Observation:
        """Do as `observe` does, and keep the mean image and the `count` images of highest priority.

        `priority` takes a batch's signals, and returns an array of shape (n,) or (n, n_rankings). Each
        ranking keeps `count` images of its own. Without `priority`, the last images are kept.
        """
        if isinstance(x, Signals):
            return Observation(self.observe(x, batch_size), {}, None)
        parts = []
        n_read = 0
        total = np.zeros(())
        top = _TopImages(count)
        for signals, images in self.batches(x, batch_size, verbose):
            indices = n_read + np.arange(len(signals))
            top.add(indices, images, priority(signals) if priority else indices)
            parts.append(signals)
            total = total + images.sum(0, np.float64)
            n_read += len(signals)
        return Observation(Signals.concatenate(parts), top.pictures, total / n_read)

    def observe_with_outputs(
        self, x: Any, batch_size: int, verbose: int
    ) -> tuple[NamedOutputs, Signals]:
        """Return the model's own outputs for images from any source, and their signals, from one pass."""
        outputs, parts = [], []
        for batch in read(x, self.spec, batch_size, verbose):
            inputs = self.run(batch.views)
            outputs.extend(inputs.response.outputs)
            parts.append(self.encode(inputs, batch.context))
        return stacked(outputs), Signals.concatenate(parts)


@one_blas_thread
def measure_pixels(views: Views, spec: ImageSpec, families: Sequence[Family]) -> Columns:
    """Return the columns of those families that need no network, and whose view is among `views`."""
    families = [f for f in families if f.source != "network" and f.view in views]
    images = Table(views)
    step = max(_CHUNK_VALUES // views["pixels"][0].size, 1)
    parts = []
    for start in range(0, len(images), step):
        chunk = images.take(slice(start, start + step))
        parts.append(Table(_compute(families, Inputs(chunk.columns, spec, Response()))))
    return Table.concatenate(parts).columns


def _compute(families: Iterable[Family], inputs: Inputs) -> Columns:
    return {family.column: family.compute(inputs) for family in families if family.compute}
