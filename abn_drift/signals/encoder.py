"""From images to signals: the one pass through the network."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from ..images.labels import UNKNOWN
from ..images.pictures import Views
from ..images.reading import read
from ..images.spec import ImageSpec
from ..networks.heads import CLASSIFICATION
from ..networks.network import BuiltIn, Network
from ..overrides import one_blas_thread
from ..table import Columns, Table
from . import families as known
from . import pixels
from .attended import inside_and_outside
from .families import Family
from .identity import identify
from .phases import phases
from .table import Signals
from .tasks import finite, summarise

Pictures = dict[int, np.ndarray]

_IN_CACHE = 100_000  # Pixel values. So many keep their intermediate arrays in a core's own cache.


@dataclass(frozen=True)
class Encoder:
    """It never changes and knows no reference, so many baselines can share it.

    `kept` lists the model's classes that are tested, where it has too many to test all. `classes`
    names the model's outputs, and `labels` maps the text of a user's label to one of them.
    """

    spec: ImageSpec
    network: Network
    families: Sequence[Family]
    identity: str
    kept: np.ndarray | None = None
    classes: Sequence[str] = ()
    labels: dict[str, int] = field(default_factory=dict)

    @property
    def task(self) -> str:
        return self.network.head.task

    @property
    def classifies(self) -> bool:
        """Whether its "predicted" classes are ones that the user knows."""
        return self.task == CLASSIFICATION and bool(self.classes)

    @property
    def attends(self) -> bool:
        """Whether its map is where a model looks. The built-in network's is once it is tied to classes."""
        if isinstance(self.network, BuiltIn):
            return self.network.architecture.tied and bool(self.classes)
        return known.ATTENTION_MAP in self.families

    @property
    def tested_classes(self) -> list[str]:
        return list(self.classes) if self.kept is None else [self.classes[i] for i in self.kept]

    def measure_network(self, views: Views) -> Columns:
        """The families that the network gives."""
        response = self.network(self.spec.network_input(views))
        columns = summarise(self.network.head, response, self.kept)
        for family, part in (
            (known.ATTENTION_MAP, response.map),
            (known.EMBEDDING, response.embedding),
        ):
            if part is not None:
                columns[family.name] = finite(part)
        if known.ATTENDED in self.families:
            seen = views["pixels"][(slice(None), *self.spec.seen)]
            with one_blas_thread:
                planes = pixels.planes(seen, *self.spec.range_of("pixels"))
                maps = columns[known.ATTENTION_MAP.name]
                columns[known.ATTENDED.name] = inside_and_outside(planes, maps)
        if response.early is not None:
            early = finite(response.early)
            columns[known.LAYERS.name] = np.hstack(
                [np.log(early[:, 0] + 1e-3), 0.5 * np.log(early[:, 1] + 1e-6)]
            )
        return columns

    def measure(self, views: Views) -> Columns:
        return {**self.measure_network(views), **measure_pixels(views, self.spec, self.families)}

    def codes(self, labels: Iterable[Any]) -> np.ndarray:
        return np.array([self.labels.get(str(label), UNKNOWN) for label in labels])

    def encode(self, views: Views, context: Table) -> Signals:
        columns = {**self.measure(views), **identify(views), **context.columns}
        return Signals({**columns, "label": self.codes(context["label"])}, self.identity)

    def batches(
        self, x: Any, batch_size: int, verbose: int = 0
    ) -> Iterator[tuple[Signals, np.ndarray]]:
        """Each batch's signals, and its images at the working size."""
        for batch in read(x, self.spec, batch_size, verbose):
            yield self.encode(batch.views, batch.context), batch.views["pixels"]

    def observe(self, x: Any, batch_size: int, verbose: int = 0) -> Signals:
        """The signals of images from any source. Signals pass through, if they are this encoder's."""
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
    ) -> tuple[Signals, Pictures, np.ndarray | None]:
        """The signals, the `count` images of highest priority (by default, the last), and the mean."""
        if isinstance(x, Signals):
            return self.observe(x, batch_size), {}, None
        parts, done, total = [], 0, np.zeros(())
        best: list[tuple[float, int, np.ndarray]] = []
        for signals, images in self.batches(x, batch_size, verbose):
            indices = done + np.arange(len(signals))
            values = priority(signals) if priority else indices
            best += [
                (values[i], done + i, images[i].copy())
                for i in np.argsort(-values, kind="stable")[:count].tolist()
            ]
            best = sorted(best, key=lambda item: (-item[0], item[1]))[:count]
            parts.append(signals)
            total = total + images.sum(0, np.float64)
            done += len(signals)
        return Signals.concatenate(parts), {index: image for _, index, image in best}, total / done


@one_blas_thread
def measure_pixels(views: Views, spec: ImageSpec, families: Sequence[Family]) -> Columns:
    """The families that need no network."""
    images, step = Table(views), max(_IN_CACHE // views["pixels"][0].size, 1)
    parts = (images.take(slice(i, i + step)).columns for i in range(0, len(images), step))
    return Table.concatenate(Table(_of_pixels(part, spec, families)) for part in parts).columns


def _of_pixels(views: Views, spec: ImageSpec, families: Sequence[Family]) -> Columns:
    black, white = spec.range_of("pixels")
    finest = planes = pixels.planes(views["pixels"], black, white)
    layout, marks = pixels.layout_and_marks(planes)
    columns = {
        known.SPECTRUM.name: pixels.spectrum(planes),
        known.TONE.name: pixels.tone(planes, views["pixels"], black, white),
        known.LAYOUT.name: layout,
        known.MARKS.name: marks,
    }
    if known.DETAIL.view in views:
        finest = pixels.planes(views[known.DETAIL.view], *spec.range_of(known.DETAIL.view))
        columns[known.DETAIL.name] = pixels.spectrum(finest)
    if known.TEXTURE in families:
        columns[known.TEXTURE.name] = pixels.texture(finest)
    if known.LEVELS in families:
        columns[known.LEVELS.name] = pixels.levels(views["pixels"], black, white)
    if known.PHASES in families:
        columns[known.PHASES.name] = phases(planes[:, 0])
    if known.VECTORS.view in views:
        columns[known.VECTORS.name] = views[known.VECTORS.view]
    return columns
